"""This package computes an evaluation's statistics. Inside it, NaN stands for a value that does not exist."""
