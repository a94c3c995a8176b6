"""A drift check finds whether a table's rows are still like a reference's, as one classifier sees them."""
