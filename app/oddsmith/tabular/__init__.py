"""The package `tabular` reads a file's bytes into a typed table, and a single cell into its value."""
