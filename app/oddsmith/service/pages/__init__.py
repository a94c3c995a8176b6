"""This package serves the console's HTML pages. They only read, and their script writes through the API."""
