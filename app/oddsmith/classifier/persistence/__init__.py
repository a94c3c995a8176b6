"""This package saves a classifier as data, and loads one in any released format."""
