"""Infers each column's type, decimal mark and date order from all of its cells."""
