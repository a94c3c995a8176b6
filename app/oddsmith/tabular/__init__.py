"""From the bytes of a file to a typed table, and from a cell to its meaning."""
