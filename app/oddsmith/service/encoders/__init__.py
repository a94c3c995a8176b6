"""This package stores sentence encoders, and caches the vectors that they have made."""
