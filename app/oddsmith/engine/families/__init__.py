"""One file a family: how it encodes, summarises, estimates, scores and samples its columns."""
