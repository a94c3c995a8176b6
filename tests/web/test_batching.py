import asyncio

from oddsmith.service.web.offloading import MicroBatcher


def outcomes_and_batches(*requests, cancelled=()):
    """Each request is a numerator, which it may share, and its own denominator."""
    batches = []

    def divide(numerator, denominators):
        batches.append((numerator, *denominators))
        return [numerator / each for each in denominators]

    async def together():
        batcher = MicroBatcher(most_seconds=3)
        futures = [batcher.run(1, divide, *request) for request in requests]
        for position in cancelled:
            futures.pop(position).cancel()
        return await asyncio.gather(*futures, return_exceptions=True)

    return asyncio.run(together()), batches


def test_what_comes_together_is_done_together_up_to_a_limit():
    outcomes, batches = outcomes_and_batches((12, 1), (12, 2), (8, 4), (12, 3), (12, 4), (12, 6))
    assert outcomes == [12, 6, 2, 4, 3, 2]
    assert batches == [(12, 1, 2, 3), (8, 4), (12, 4, 6)]


def test_a_failure_is_only_its_own_items():
    (first, second, third), _ = outcomes_and_batches((6, 2), (6, 0), (6, 3))
    assert (first, type(second), third) == (3, ZeroDivisionError, 2)


def test_a_cancelled_item_leaves_the_others_their_results():
    assert outcomes_and_batches((6, 2), (6, 3), cancelled=[0])[0] == [2]
    assert outcomes_and_batches((6, 0), (6, 3), cancelled=[0])[0] == [2]
