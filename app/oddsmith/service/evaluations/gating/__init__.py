"""Gates: checks on a model's test results, and the promotion of one that passes them."""
