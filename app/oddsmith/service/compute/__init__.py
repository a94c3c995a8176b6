"""This package computes a job's partitions, on this machine's threads or on a Dask cluster."""
