"""This package is the store: one SQLite file or Postgres database, which holds all of the service's state."""
