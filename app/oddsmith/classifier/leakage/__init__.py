"""This package warns of leakage: a column that gives the target away, or rows on both sides of a split."""
