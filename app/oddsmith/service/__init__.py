"""The service: all the code that knows HTTP or a database."""
