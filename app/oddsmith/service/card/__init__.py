"""This package renders a model's card: one HTML file for a reviewer, which shows no row's cells."""
