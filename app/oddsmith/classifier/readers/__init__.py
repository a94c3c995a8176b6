"""A reader turns cells into arrays: numbers, level codes, a bag of words or vectors."""
