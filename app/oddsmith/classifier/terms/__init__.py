"""The terms that a model adds up: a file for each kind, with its options, its fitting and its saved form."""
