"""This package retrains a model on new rows and traffic, behind a gate if one is given."""
