"""Kept values stay within the memory budget, and come back the same from beyond it."""

import numpy as np

from oddsmith.compute.shelf import Memory, Relay, Shelf


def test_what_does_not_fit_goes_to_a_file_and_the_budget_is_freed_with_the_shelf():
    memory = Memory(budget=20_000)
    shelf, parts = Shelf(memory, resident=True), [np.full(1000, float(part)) for part in range(5)]
    for part in parts:
        shelf.append((part, "label"))
    assert memory.used == 16_000
    assert all(np.array_equal(shelf.get(at)[0], parts[at]) for at in (4, 0, 2, 3, 1))
    del shelf
    assert memory.used == 0


def test_a_relay_holds_what_fits_and_only_until_the_second_reading():
    memory, computed = Memory(2000), []

    def compute(position):
        computed.append(position)
        return np.full(100, float(position))

    relay = Relay(memory, compute)
    for used in (1600, 0, 0):
        assert [relay.get(position)[0] for position in range(3)] == [0, 1, 2]
        assert memory.used == used
    assert computed == [0, 1, 2, 2, 0, 1, 2]
