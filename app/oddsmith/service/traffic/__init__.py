"""Recorded predictions, their outcomes, and the dataset that joins the two."""
