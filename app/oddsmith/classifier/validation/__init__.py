"""This package predicts rows that the model was not trained on, by cross-validation or on a test set."""
