"""Uploaded tables: /datasets."""
