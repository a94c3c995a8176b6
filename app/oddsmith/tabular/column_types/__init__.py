"""Each column type is one class, which reads, profiles, stores, exports and converts that type's cells."""
