"""Finds the table among the titles, units and blank rows that people put around it."""
