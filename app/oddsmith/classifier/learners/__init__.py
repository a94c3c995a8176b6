"""This package has the two algorithms, Naive Bayes and logistic regression."""
