"""This package applies a classifier: it predicts rows, scores datasets and explains its answers."""
