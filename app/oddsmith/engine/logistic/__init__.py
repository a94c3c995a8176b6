"""Logistic regression: the design matrix, the objective, a solver, and what its result can be trusted for."""
