"""This package does model selection: the search of `auto`, and calibration, both on inner folds."""
