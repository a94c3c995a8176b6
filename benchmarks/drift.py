"""How often a drift check raises an alarm, by simulation. It prints the table of docs/drift.md."""

from functools import partial

from tests.classifier.tables import LR, NB, train
from tests.drift.populations import checker, customers, messages

TRAINING_ROWS = (500, 5000)
# For each size of period, how many are drawn for each model.
DRAWS = {50: 500, 500: 200, 50_000: 20}
POPULATIONS = {
    "A table": customers,
    "Text, 2 classes": messages,
    "Text, 12 classes": partial(messages, topics=12),
}


def alarms(population, changed, rows: int) -> str:
    """Over a model of each algorithm and size of training set. Each period is checked on its own."""
    raised = drawn = 0
    for training_rows in TRAINING_ROWS:
        past = population(training_rows, 0)
        checks = [checker(train(past, algorithm), past) for algorithm in (NB, LR)]
        for seed in range(1, DRAWS[rows] + 1):
            period = population(rows, training_rows * seed, **changed)
            raised += sum(check(period).drifted[0] for check in checks)
            drawn += len(checks)
    return f"{raised} of {drawn:,} ({raised / drawn:.1%})"


def main() -> None:
    print("| Periods | " + " | ".join(f"{rows:,} rows" for rows in DRAWS) + " |\n|---|---|---|---|")
    cases = [(f"{name}, unchanged", population, {}) for name, population in POPULATIONS.items()]
    cases.append(("A table, a strong feature moved by half a deviation", customers, {"shift": 0.5}))
    cases.append(("Text, 2 classes, 15% of the words replaced by new ones", messages, {"new_words": 0.15}))
    for title, population, changed in cases:
        print(
            f"| {title} | " + " | ".join(alarms(population, changed, rows) for rows in DRAWS) + " |",
            flush=True,
        )


if __name__ == "__main__":
    main()
