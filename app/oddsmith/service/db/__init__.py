"""The store. Everything lives in one SQLite file or Postgres database."""
