"""This package keeps each model name's history of events, and sends them to a webhook."""
