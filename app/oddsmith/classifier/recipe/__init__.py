"""This package defines what a user can say about training, and resolves that to a list of terms."""
