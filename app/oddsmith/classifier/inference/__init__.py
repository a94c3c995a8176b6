"""Applying a classifier: predictions for rows, scores for a dataset, and explanations."""
