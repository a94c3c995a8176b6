"""Oddsmith: Naive Bayes and logistic regression as a service."""
