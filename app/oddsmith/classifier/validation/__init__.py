"""Predictions for rows that were not trained on: by resampling, or from a test set."""
