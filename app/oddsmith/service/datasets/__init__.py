"""Serve /datasets, the uploaded tables."""
