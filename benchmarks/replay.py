"""Replay a dated table month by month, with outcomes a month late, for docs/reference/performance.md.

    python -m benchmarks.replay [FILE --target COLUMN --date COLUMN --id COLUMN] [--first-months N]

Three models of one recipe start from the first months. One stays frozen, one has a monitor, and one is
retrained every month on all the rows whose outcomes are in. Each is scored on what it answered. Without a
FILE the loans are made up: once with changes, and several times with none.
"""

import argparse
import io
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.clock import Clock
from tests.service import Api, eventually

# The service's clock moves by this much for each month of the table, and the monitor runs as often.
MONTH = timedelta(days=30)
MONITOR = {"every_seconds": MONTH.total_seconds(), "window_days": 75, "retrain": "on_alarm"}
STRATEGIES = "frozen", "monitor", "monthly"
ROWS_A_REQUEST = 200
UNCHANGED_REPLAYS = 5


def loans(seed: int, *, changes: bool, months: int = 27, rows_a_month: int = 1500) -> pd.DataFrame:
    """Make up loans. With `changes` they grow from month 7, and business loans fail from 11 to 18."""
    random, month = np.random.default_rng(seed), np.repeat(np.arange(months), rows_a_month)
    rows, since = len(month), month * changes
    income, amount = random.normal(size=rows), random.normal(0.6 * (since >= 6), 1)
    purpose = random.choice(["car", "home", "business"], rows)
    is_failing = (purpose == "business") & (since >= 10) & (since < 18)
    log_odds = -2 - 0.9 * income + 0.7 * amount + 0.4 * (purpose == "car") + 2 * is_failing
    return pd.DataFrame(
        {
            "id": [f"L{number}" for number in range(rows)],
            "date": (np.datetime64("2024-01") + month).astype("datetime64[D]"),
            "income": (50_000 + 12_000 * income).round(),
            "amount": (15_000 + 3_000 * amount).round(),
            "purpose": purpose,
            "y": np.where(random.random(rows) < expit(log_odds), "default", "repaid"),
        }
    )


class Replay:
    """A Replay takes one table through the three strategies. The table has the columns id, date and y."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self.api, self.clock = api, clock
        self.losses = dict.fromkeys(STRATEGIES, 0.0)
        self.events = Counter[str]()
        self.rows = self.runs = 0

    def run(self, table: pd.DataFrame, first_months: int, algorithm: str) -> None:
        number = table.date.dt.year * 12 + table.date.dt.month
        months = [
            table[number == each].drop(columns="date") for each in range(number.min(), number.max() + 1)
        ]
        api, monitored = self.api, "/models/monitor"
        for name in STRATEGIES:
            api.upload(pd.concat(months[:first_months]), name=name)
            api.post("/models", name=name, dataset=name, target="y", algorithm=algorithm, exclude=["id"])
        api.finish(api.http.put(f"{monitored}/recording", json={"id_column": "id"}))
        api.finish(api.http.put(f"{monitored}/monitor", json=MONITOR))
        waiting = months[0][:0]
        for month in months[first_months:]:
            # A month's rows are served in its middle, and their outcomes come in the middle of the next.
            due = datetime.fromisoformat(api.get(f"{monitored}/monitor")["next_run_at"])
            self.clock.set(due - MONTH / 2)
            self.predict(month)
            if len(waiting):
                self.send(f"{monitored}/outcomes", waiting[["id", "y"]])
                self.send("/datasets/monthly/append", waiting)
                api.post("/models/monthly/retrain", promote=True)
            waiting = month
            api.get(f"{monitored}/recording")  # which stores the buffered predictions
            self.clock.set(due)
            self.events.update(eventually(lambda due=due: self.result_of_run(due), 600))
            self.runs += 1

    def predict(self, month: pd.DataFrame) -> None:
        self.rows += len(month)
        for start in range(0, len(month), ROWS_A_REQUEST):
            rows = month[start : start + ROWS_A_REQUEST]
            for name in STRATEGIES:
                answers = self.send(f"/models/{name}/predict", rows.drop(columns="y"))["predictions"]
                chances = [each["posteriors"][label] for each, label in zip(answers, rows.y, strict=True)]
                self.losses[name] -= np.log(chances).sum()

    def send(self, path: str, rows: pd.DataFrame) -> dict:
        csv = {"content": rows.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
        return self.api.finish(self.api.http.post(path, **csv))

    def result_of_run(self, due: datetime) -> list[str]:
        monitor = self.api.get("/models/monitor/monitor")
        has_run = monitor["last_run_at"] and datetime.fromisoformat(monitor["last_run_at"]) >= due
        return monitor["last_result"] if has_run else []


def report(title: str, replays: list[Replay]) -> None:
    rows, runs = sum(each.rows for each in replays), sum(each.runs for each in replays)
    losses = (sum(each.losses[strategy] for each in replays) / rows for strategy in STRATEGIES)
    events = sum((each.events for each in replays), Counter())
    cells = (
        title,
        *(f"{each:.4f}" for each in losses),
        f"{events['alarm']} of {runs}",
        str(events["promoted"]),
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, help="a CSV file in the order of time")
    parser.add_argument("--target", default="y")
    parser.add_argument("--date", default="date")
    parser.add_argument("--id", help="default: the first column")
    parser.add_argument("--first-months", type=int, default=3, help="the models start from so many months")
    parser.add_argument("--algorithm", default="logistic_regression")
    asked = parser.parse_args()
    cases = {
        "Made-up loans that change": [loans(0, changes=True)],
        "Made-up loans that do not": [loans(seed, changes=False) for seed in range(1, 1 + UNCHANGED_REPLAYS)],
    }
    if asked.file:
        table = pd.read_csv(asked.file, parse_dates=[asked.date], dtype={asked.target: str})
        names = {asked.id or table.columns[0]: "id", asked.date: "date", asked.target: "y"}
        cases = {asked.file.name: [table.rename(columns=names)]}
    print("| Rows | Frozen | Monitor | Retrained monthly | Alarms | Promotions |\n|---|---|---|---|---|---|")
    for title, tables in cases.items():
        report(title, [replayed(table, asked.first_months, asked.algorithm) for table in tables])


def replayed(table: pd.DataFrame, first_months: int, algorithm: str) -> Replay:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        clock = Clock(Path(folder))
        with clock.serve(f"sqlite:///{folder}/replay.db", "--job-workers", "1", log_level="warning") as api:
            replay = Replay(api, clock)
            replay.run(table, first_months, algorithm)
    return replay


if __name__ == "__main__":
    main()
