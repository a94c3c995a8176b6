"""The algorithms. Each fits features over folds, and says what `auto` should try for it."""
