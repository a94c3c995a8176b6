"""Long work as rows of a table, run by supervised worker processes."""
