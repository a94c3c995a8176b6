"""Writes dated_loans.csv: two years of made-up loans, in the second of which the world changes."""

import csv
from pathlib import Path

import numpy as np

ROWS_IN_2024, ROWS_IN_2025 = 1800, 4800
HISTORY = {"clean": -0.6, "none": 0.1, "late": 0.9}
PURPOSES = ("car", "home", "business")
LARGER_LOANS_FROM, BUSINESSES_FAIL_FROM = np.datetime64("2025-04-01"), np.datetime64("2025-07-01")


def main() -> None:
    random = np.random.default_rng(0)
    years = ((np.datetime64("2024-01-01"), ROWS_IN_2024), (np.datetime64("2025-01-01"), ROWS_IN_2025))
    dates = np.concatenate([first + np.arange(rows) * 365 // rows for first, rows in years])
    means, burden = random.standard_normal((2, len(dates)))
    burden += 0.7 * (dates >= LARGER_LOANS_FROM)
    history, purpose = (random.choice(list(levels), len(dates)) for levels in (HISTORY, PURPOSES))
    log_odds = -2 - 1.1 * means + 0.8 * burden + [HISTORY[level] for level in history]
    log_odds += 3 * ((purpose == "business") & (dates >= BUSINESSES_FAIL_FROM))
    columns = {
        "loan": [f"L{number}" for number in range(1, len(dates) + 1)],
        "date": dates,
        "income": (46_000 + 10_000 * means).round(-2).astype(int),
        "amount": (15_000 + 3_500 * burden).round(-2).astype(int),
        "history": history,
        "purpose": purpose,
        "outcome": np.where(random.logistic(size=len(dates)) < log_odds, "default", "repaid"),
    }
    with Path(__file__).with_name("dated_loans.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])


if __name__ == "__main__":
    main()
