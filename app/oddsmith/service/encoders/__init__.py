"""Store sentence encoders, and cache the vectors that they have made."""
