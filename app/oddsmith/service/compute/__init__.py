"""This package decides where a job's partitions are computed, and runs them on a Dask cluster."""
