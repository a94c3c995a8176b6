"""Models are trained, stored as versions of a name, promoted, loaded for serving and inspected here."""
