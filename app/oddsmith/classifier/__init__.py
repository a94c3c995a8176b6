"""This package trains, applies, inspects, evaluates and saves classifiers."""
