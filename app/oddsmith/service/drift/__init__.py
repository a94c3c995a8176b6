"""A drift check says whether a model's rows are still like those it was made for, and how well it does."""
