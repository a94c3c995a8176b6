"""This package records predictions and their outcomes, and joins the two into a dataset."""
