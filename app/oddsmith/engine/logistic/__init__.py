"""This package fits logistic regressions: it has the design matrix, the objective and a Newton solver.

In the shapes here, `terms` counts the columns of the design matrix, each of which has a weight for each
output. Two classes have one output, and more have one each. `fits` counts the splits that are solved
together.
"""
