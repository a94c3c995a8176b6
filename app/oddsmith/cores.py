"""This module counts the cores that the process may use."""

from functools import cache


@cache
def usable_cores() -> int:
    """Count the cores within the process's affinity and its container's quota, unlike `os.cpu_count`."""
    import joblib  # not at the top, since only a job or a report asks, and it slows a start

    cores: int = joblib.cpu_count()
    return cores
