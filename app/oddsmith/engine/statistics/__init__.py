"""A statistic summarises groups of rows, and those of two sets of rows merge into those of both."""
