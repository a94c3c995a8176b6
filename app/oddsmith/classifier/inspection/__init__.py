"""This package shows what a classifier learned: its coefficients, distributions, effects and top words."""
