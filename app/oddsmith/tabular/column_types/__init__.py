"""Each column type is one class, which reads, profiles, stores, exports and conforms that type's cells."""
