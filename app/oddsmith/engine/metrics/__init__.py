"""The statistics of an evaluation. Inside these modules, NaN stands for a value that does not exist."""
