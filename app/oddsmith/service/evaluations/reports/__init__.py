"""Evaluations for people to look at: charts as SVG, and the report as one page of HTML."""
