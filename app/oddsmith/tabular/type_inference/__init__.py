"""Infer each column's type and reading rules from all of its cells."""
