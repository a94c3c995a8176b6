"""One cell's number, date or level, and the same rules over whole arrays."""
