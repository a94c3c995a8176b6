"""Sentence encoders in the store, and the vectors that they have made."""
