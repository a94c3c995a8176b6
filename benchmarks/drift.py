"""How often a drift check raises an alarm, by simulation, for docs/reference/performance.md.

    python -m benchmarks.drift [unchanged] [changed] [topics] [--tickets FILE]

FILE is a CSV whose first column holds texts and whose last holds their topics.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from oddsmith.embedding.encoder import SentenceEncoder
from oddsmith.embedding.files import EncoderFiles
from oddsmith.embedding.source import EncoderId, EncoderSource
from tests.classifier.tables import LR, NB, table, train
from tests.drift.populations import (
    checker,
    customers,
    is_alarm,
    loans,
    messages,
    payments,
    sectors,
    with_outcomes,
)
from tests.embedding.encoders import REAL

TRAINING_SAMPLES = 5
# For each size of period, how many are drawn for each model.
DRAWS = {50: 20, 500: 10, 10_000: 2}


def known_of_loans(**shares):
    return lambda rows, seed: with_outcomes(loans(rows, seed), seed, **shares)


overconfident = partial(payments, share=0.05, distance=1.5, copies=4)
# Each case has the population that trains, the one that is checked, and the recipes.
BOTH = [{"algorithm": NB}, {"algorithm": LR}]
UNCHANGED = {
    "A table": (customers, customers, BOTH),
    "Text, 2 classes": (messages, messages, BOTH),
    "Text, 12 classes": (partial(messages, topics=12), partial(messages, topics=12), BOTH),
    "1% positives": (loans, loans, BOTH),
    "The same, with the common class as positive": (
        loans,
        loans,
        [each | {"positive_class": "good"} for each in BOTH],
    ),
    "The same, with the rare class's outcomes only": (loans, known_of_loans(bad=1), BOTH),
    "The same, with those and 1% of the others": (loans, known_of_loans(bad=1, good=0.01), BOTH),
    "Six classes, with a fifth of one's outcomes and all of the others'": (
        sectors,
        lambda rows, seed: with_outcomes(sectors(rows, seed), seed, others=1, c0=0.2),
        BOTH,
    ),
    "Overconfident Naive Bayes, with and without uniform priors": (
        overconfident,
        overconfident,
        [{"algorithm": NB}, {"algorithm": NB, "priors": "uniform"}],
    ),
}
MOVED = {
    "A table, a strong feature moved by half a deviation": (customers, partial(customers, shift=0.5), BOTH),
    "Text, 15% of the words replaced by new ones": (messages, partial(messages, new_words=0.15), BOTH),
    "Six classes, one now labelled as its neighbour, with 30% of the outcomes": (
        sectors,
        lambda rows, seed: with_outcomes(sectors(rows, seed).replace("c0", "c1"), seed, others=0.3),
        BOTH,
    ),
}
DOUBLED = {
    "The features stay as they were": (loans, partial(loans, odds=2.1), BOTH),
    "The same, with the rare class's outcomes only": (
        loans,
        lambda rows, seed: with_outcomes(loans(rows, seed, odds=2.1), bad=1),
        BOTH,
    ),
    **{
        f"Its rows lie {distance} deviations from the others": (
            partial(payments, distance=distance),
            partial(payments, distance=distance, share=0.02),
            BOTH,
        )
        for distance in (2, 3, 4)
    },
}


def rate(alarms: list[bool]) -> str:
    return f"{sum(alarms)} of {len(alarms):,} ({np.mean(alarms):.1%})"


def alarm_rates(case, training_sizes: tuple[int, ...], draws: dict[int, int]) -> list[str]:
    """Give the rate for each size of period, over several models of each recipe. Each period is a check."""
    before, after, recipes = case
    alarms, seeds = {rows: [] for rows in draws}, iter(range(10**9))
    for training_rows, recipe, _ in product(training_sizes, recipes, range(TRAINING_SAMPLES)):
        past = before(training_rows, next(seeds))
        check = checker(train(past, **recipe), past)
        for rows, count in draws.items():
            alarms[rows] += [is_alarm(check(after(rows, next(seeds)))) for _ in range(count)]
    return list(map(rate, alarms.values()))


def by_size(title: str, cases) -> Iterator[list[str]]:
    yield [title, *(f"{rows:,} rows" for rows in DRAWS)]
    for name, case in cases.items():
        yield [name, *alarm_rates(case, (1000, 5000), DRAWS)]


def doubled() -> Iterator[list[str]]:
    yield ["A class goes from 200 cases to 400", "Trained on 50 cases", "Trained on 200"]
    for name, case in DOUBLED.items():
        yield [name, *(alarm_rates(case, (rows,), {20_000: 5})[0] for rows in (5000, 20_000))]


@dataclass(frozen=True, kw_only=True)
class Encoded(EncoderSource):
    """Holds the vectors of some texts, so that each is encoded once."""

    encoder: EncoderId
    places: dict
    embeddings: tuple

    @classmethod
    def of(cls, texts: list[str]):
        files = EncoderFiles.fetch(REAL)
        loaded = SentenceEncoder(REAL, files, threads=1)
        encoder = EncoderId(REAL, files.sha256, loaded.dimensions, loaded.max_tokens)
        return cls(
            encoder=encoder,
            places={text: at for at, text in enumerate(texts)},
            embeddings=loaded.encode(texts),
        )

    def known(self):
        return [self.encoder]

    def encode(self, encoder, texts, first_row, progress=None):
        places = [self.places[text] for text in texts]
        return type(self.embeddings)(*(each[places] for each in self.embeddings))


def tickets() -> pd.DataFrame:
    """A topic is one kind of trouble with one thing, so a new topic brings no new word."""
    things = [
        "card",
        "bank transfer",
        "invoice",
        "order",
        "refund",
        "subscription",
        "booking",
        "gift voucher",
    ]
    troubles = [
        ["my {} has not arrived", "I am still waiting for the {}", "where is my {}", "the {} is very late"],
        ["please cancel my {}", "I no longer want the {}", "how do I stop a {}", "get rid of this {}"],
        [
            "the {} cost too much",
            "why is there a fee on my {}",
            "I was overcharged for a {}",
            "explain the price of the {}",
        ],
        ["my {} was declined", "the {} does not work", "I get an error with my {}", "the {} keeps failing"],
        [
            "my {} has the wrong name",
            "I need to edit the {}",
            "can you correct my {}",
            "update the details of the {}",
        ],
    ]
    openings = [
        "",
        "Hello,",
        "Hi team,",
        "Urgent:",
        "Good morning,",
        "Sorry to bother you, but",
        "Second time asking:",
    ]
    endings = [
        "",
        "Thanks.",
        "Please help.",
        "Call me back.",
        "This is annoying.",
        "I am abroad until Friday.",
    ]
    rows = [
        (f"{opening} {wording.format(thing)}. {ending}", f"{thing} {kind}")
        for thing, (kind, wordings) in product(things, enumerate(troubles))
        for opening, wording, ending in product(openings, wordings, endings)
    ]
    return pd.DataFrame(rows, columns=["text", "y"])


def new_topics(file: str | None) -> Iterator[list[str]]:
    """Hold out ten topics. Each in turn is then a tenth of 1,000 tickets that have no outcomes."""
    frame = tickets() if file is None else pd.read_csv(file)
    frame = pd.DataFrame({"text": frame.iloc[:, 0].str.split().str.join(" "), "y": frame.iloc[:, -1]})
    sizes = frame.y.value_counts()
    new = sizes[sizes >= 100].sample(10, random_state=0).index
    old = frame[~frame.y.isin(new)].sample(frac=1, random_state=0)[:4000]
    strangers = [frame[frame.y == topic].sample(100, random_state=0) for topic in new]
    encoded = Encoded.of(pd.concat([old, *strangers]).text.tolist())

    def read(rows, **options):
        return replace(table(rows, **options), encoders=encoded)

    yield ["1,000 tickets under an encoder", "Unchanged", "A tenth are of a new topic"]
    teams = old.assign(y=np.where(pd.factorize(old.y)[0] % 2, "one", "other"))
    for (name, known), size in product(
        {"A class for each topic": old, "Two classes": teams}.items(), (1000, 2000)
    ):
        past, later = known[:size], known[size:]
        check = checker(train(read(past), LR, encoder=REAL, keep_words=False), past, read)
        periods = [[later.sample(1000, random_state=seed)] for seed in range(30)]
        periods += ([each[:900], strangers[at % 10]] for at, (each,) in enumerate(periods.copy()))
        alarms = [is_alarm(check(pd.concat(each)[["text"]])) for each in periods]
        yield [f"{name}, trained on {size:,}", rate(alarms[:30]), rate(alarms[30:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["unchanged", "changed", "topics"])
    parser.add_argument("--tickets")
    asked = parser.parse_args()
    tables = {
        "unchanged": [by_size("Unchanged periods", UNCHANGED)],
        "changed": [by_size("Changed periods", MOVED), doubled()],
        "topics": [new_topics(asked.tickets)],
    }
    for rows in (each for part in asked.parts for each in tables[part]):
        heads = next(rows)
        print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
