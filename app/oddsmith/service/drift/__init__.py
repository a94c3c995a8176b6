"""Drift checks: whether a model still meets the rows that it was made for, and how well it does on them."""
