"""This package fits logistic regressions: it has the design matrix, the objective and a Newton solver.

A regressor is one column of the design matrix, and has a weight for each output. Two classes have one output,
and more have one each. In a shape, `fits` counts the splits that are solved together.
"""
