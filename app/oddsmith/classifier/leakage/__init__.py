"""Signs that results are too good: a column that gives the target away, or rows on both sides of a split."""
