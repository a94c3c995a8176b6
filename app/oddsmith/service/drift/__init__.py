"""A drift check says whether new rows are like a model's training rows, and how well it does on them."""
