"""Writes loans.csv: made-up loans, whose outcomes are drawn from a known formula."""

import csv
from pathlib import Path

import numpy as np

ROWS = 2000
# What each level adds to the log-odds of a default.
HISTORY = {"clean": -0.6, "none": 0.1, "late": 0.9}
HOUSING = {"own": -0.3, "rent": 0.3, "family": 0.0}
PURPOSE = {"car": 0.0, "home": -0.2, "education": 0.1, "business": 0.5, "other": 0.2}


def main() -> None:
    random = np.random.default_rng(0)
    means, burden = random.standard_normal((2, ROWS))

    def near(cause: np.ndarray, centre: float, spread: float) -> np.ndarray:
        """Columns with one cause repeat each other, which Naive Bayes takes for fresh evidence."""
        return centre + spread * (0.85 * cause + 0.5 * random.standard_normal(ROWS))

    columns = {
        "income": near(means, 46_000, 11_000).round(-2).astype(int),
        "savings": near(means, 12_000, 3_200).round(-2).astype(int),
        "years_employed": near(means, 9, 3).clip(0).round().astype(int),
        "amount": near(burden, 15_000, 4_000).round(-2).astype(int),
        "months": 6 * near(burden, 6, 1.5).clip(1).round().astype(int),
    }
    log_odds = -1.9 - 1.1 * means + 0.9 * burden
    for name, effects in {"history": HISTORY, "housing": HOUSING, "purpose": PURPOSE}.items():
        columns[name] = random.choice(list(effects), ROWS)
        log_odds += [effects[level] for level in columns[name]]
    columns["outcome"] = np.where(random.logistic(size=ROWS) < log_odds, "default", "repaid")

    with Path(__file__).with_name("loans.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])


if __name__ == "__main__":
    main()
