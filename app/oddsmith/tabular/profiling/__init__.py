"""What is reported of a typed column: its summary, and whether it looks like an id or hides NA values."""
