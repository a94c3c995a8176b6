"""A file for each kind of feature: how it reads, summarises, models, names and saves its columns."""
