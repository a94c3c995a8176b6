"""Kept values stay within the memory budget, and come back the same from beyond it."""

import numpy as np

from oddsmith.engine.threads import MemoryBudget, SpillCache, TwoPassCache


def test_what_does_not_fit_goes_to_a_file_and_the_budget_is_freed_with_the_cache():
    memory = MemoryBudget(budget=20_000)
    cache, parts = SpillCache(memory, resident=True), [np.full(1000, float(part)) for part in range(5)]
    for part in parts:
        cache.append((part, "label"))
    assert memory.used == 16_000
    assert all(np.array_equal(cache.get(at)[0], parts[at]) for at in (4, 0, 2, 3, 1))
    del cache
    assert memory.used == 0


def test_a_two_pass_cache_holds_what_fits_and_only_until_the_second_reading():
    memory, computed = MemoryBudget(2000), []

    def compute(position):
        computed.append(position)
        return np.full(100, float(position))

    cache = TwoPassCache(memory, compute)
    for used in (1600, 0, 0):
        assert [cache.get(position)[0] for position in range(3)] == [0, 1, 2]
        assert memory.used == used
    assert computed == [0, 1, 2, 2, 0, 1, 2]
