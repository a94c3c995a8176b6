"""A model adds up terms. Each kind of term has a file, with its options, its fitting and its saved form."""
