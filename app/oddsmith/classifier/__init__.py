"""This package turns a recipe and a table into a classifier, and does all that is done with one."""
