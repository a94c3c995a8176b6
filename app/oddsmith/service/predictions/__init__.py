"""This package makes predictions: for the rows of a request, and for a whole stored dataset."""
