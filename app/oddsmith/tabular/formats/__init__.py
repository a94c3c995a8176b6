"""One reader to a format. Each gives cells as they were written, and leaves their meaning to others."""
