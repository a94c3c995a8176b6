"""Prometheus metrics: what every serving process has counted, and what the store says of jobs."""
