"""This package runs long work as jobs: rows of a table, which supervised worker processes claim and run."""
