"""Predictions: for rows in a request, and for a whole stored dataset."""
