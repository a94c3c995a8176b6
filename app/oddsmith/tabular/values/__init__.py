"""Parse one cell as a number, a date or a level, and apply that to whole arrays."""
