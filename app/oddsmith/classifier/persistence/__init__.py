"""A classifier as a document, and that document as bytes."""
