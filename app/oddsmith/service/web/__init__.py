"""This package holds what every route shares: access, bodies, validation, errors, offloading and the docs."""
