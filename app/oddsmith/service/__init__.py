"""This package holds all the code that knows HTTP or a database."""
