"""What a classifier learned: its coefficients, distributions, effects, top words and samples."""
