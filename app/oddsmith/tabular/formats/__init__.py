"""Each format has one reader, which gives the cells as they were written and does not interpret them."""
