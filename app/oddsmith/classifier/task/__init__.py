"""This package makes a table ready to learn from: its labels, its columns' roles and its groups."""
