"""What a user can say about how to train, decide and resample."""
