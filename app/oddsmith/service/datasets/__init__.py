"""This package serves /datasets, the uploaded tables."""
