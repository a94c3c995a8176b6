"""Evaluations: cross-validation, test sets and other systems' predictions, and all that is read off them."""
