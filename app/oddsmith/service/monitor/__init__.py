"""A monitor checks a model name's traffic on a schedule, and may retrain it behind a gate."""
