"""What a classifier learned: its coefficients, distributions, importances, top words and samples."""
