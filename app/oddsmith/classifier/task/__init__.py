"""A dataset made ready to learn from: its target, the roles of its columns, weights and groups."""
