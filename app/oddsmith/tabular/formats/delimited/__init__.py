"""These modules read CSV, TSV and other delimited text."""
