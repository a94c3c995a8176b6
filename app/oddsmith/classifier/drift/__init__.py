"""Whether a table's rows are still like those of a reference, as one classifier sees them."""
