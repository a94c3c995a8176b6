"""This package checks for drift, by comparing a table's columns and scores with a reference table's."""
