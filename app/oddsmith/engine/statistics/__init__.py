"""Summaries of groups of rows. Those of any two sets of rows merge into those of both."""
