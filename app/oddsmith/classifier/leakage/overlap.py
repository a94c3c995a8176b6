"""This module finds what a test set shares with the rows that a model learned."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.inference.matching import RowMatcher, match_columns
from oddsmith.classifier.leakage.splits import (
    SplitSample,
    duplicates_across_splits,
    group_candidates,
    near_copies,
    possible_group,
)
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import read_cells
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.hashing import hash_labels, hash_rows, hash_table
from oddsmith.classifier.task.targets import read_labels
from oddsmith.classifier.task.text_columns import longest_text, text_profiles
from oddsmith.engine.arrays import Bools, Ints, is_surplus
from oddsmith.engine.dependence import shared_rows
from oddsmith.engine.folds import Folds
from oddsmith.errors import DataWarning
from oddsmith.tabular.names import name_key
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import read_level

_TRAINED_ON_THIS_DATA = DataWarning(
    "trained_on_this_data",
    "The model learned these rows, or some of them, so the results flatter it. "
    "Test on others, or cross-validate.",
)
# Some texts recur in any traffic, and so in a fair test set. A larger share is not by chance.
_NATURAL_COPIES = 0.25


class Overlap(NamedTuple):
    """An Overlap says what a test set shares with a model's training rows."""

    warnings: list[DataWarning]
    is_learned: bool
    """This is true if the model learned the test rows, or more copies of them than chance would bring."""


LEARNED = Overlap([_TRAINED_ON_THIS_DATA], is_learned=True)


@dataclass(frozen=True)
class HashedTable:
    """A HashedTable has each row's label (-1 for none) and a hash of its features, as a model reads them."""

    table: Table
    labels: Ints
    features: Ints
    labelled: Ints
    """This has a hash of the features and label together, for each row that has a label."""

    def rows_beyond(self, earlier: Self) -> Bools:
        """Mark the labelled rows that an earlier table lacks.

        If that table has k copies of a row, then the first k copies here count as known, and the rest as new.
        """
        rows, known = np.flatnonzero(self.labels >= 0), np.sort(earlier.features[earlier.labels >= 0])
        rows = rows[np.argsort(self.features[rows], kind="stable")]
        is_new = np.zeros(len(self.labels), bool)
        is_new[rows] = is_surplus(self.features[rows], known)
        return is_new

    @classmethod
    def of(cls, table: Table, classifier: Classifier, without: Collection[str] = ()) -> Self:
        table = aligned(table, classifier, needs_target=True)
        target, columns = classifier.target, classifier.columns
        labels = read_labels(table, target.name, classifier.classes, target, most=None)
        sources = {
            name: each for name, each in match_columns(table, columns)[0].items() if name not in without
        }
        features = hash_table(table, list(columns.values()), sources)
        labelled = features + hash_labels(labels.classes, target)[labels.codes]
        return cls(table, labels.codes, features, labelled[labels.codes >= 0])


def hash_main_texts(classifier: Classifier, *tables: Table) -> list[Ints]:
    """Hash each row's main text, by which a pool tells copies. It is the longest one in the first table."""
    texts = {name: each for name, each in classifier.columns.items() if name in classifier.spec.text_columns}
    sources = [match_columns(table, texts)[0] for table in tables]
    main = longest_text(sources[0].values(), text_profiles(tables[0], sources[0].values()))
    names = [name for name, stored in sources[0].items() if stored is main]
    return [
        hash_table(table, [texts[name] for name in names], own)
        for table, own in zip(tables, sources, strict=True)
    ]


def hash_labelled_rows(classifier: Classifier, rows: Sequence[Mapping[str, Any]]) -> Ints:
    """Hash the rows of an update, in the same way as `HashedTable.labelled`."""
    target = classifier.target
    named = RowMatcher(classifier, [target.name])(rows).rows
    labels = read_cells(read_level, [target], named)
    return hash_rows(named, list(classifier.columns.values())) + hash_labels(labels, target)


def find_overlap(
    classifier: Classifier, trained_on: Table | None, updates: Ints, tested_on: Table
) -> Overlap:
    """Look for the test rows among those that a classifier learned.

    `trained_on` is None if that dataset is gone. `updates` are hashes of rows that it learned since.
    """
    if trained_on is None and not len(updates):
        return Overlap([], is_learned=False)
    test = HashedTable.of(tested_on, classifier)
    if trained_on is None:
        return LEARNED if shared_rows(updates, test.labelled) else Overlap([], is_learned=False)
    training = HashedTable.of(trained_on, classifier)
    if shared_rows(np.concatenate([training.labelled, updates]), test.labelled):
        return LEARNED
    if unlike := _unlike_columns(training.table, test.table, classifier.columns):
        training, test = (HashedTable.of(each, classifier, unlike) for each in (trained_on, tested_on))
        if shared_rows(training.labelled, test.labelled):
            return LEARNED

    features = [column for name, column in classifier.columns.items() if name not in unlike]
    texts = text_profiles(
        trained_on, [column for column in trained_on.columns if column.name in classifier.columns]
    )
    # A test set may lack a column that is not a feature, or have several that are spelt alike.
    spellings = Counter(name_key(column.name) for column in test.table.columns)
    shared = [each for each in trained_on.columns if spellings[name_key(each.name)] == 1]
    candidates = group_candidates(shared, classifier.recipe, texts)
    columns = {column.name: column for column in candidates} | classifier.columns
    samples = [
        SplitSample.of(
            each.table,
            _stored_and_wanted(each.table, columns),
            texts,
            each.labels,
            Folds.all_training(each.labels),
        )
        for each in (training, test)
    ]
    sample = samples[0].tested_on(samples[1])
    groups = possible_group(sample, candidates, classifier.recipe)
    copies = _exact_copies(training, test, classifier)
    are_many = bool(copies) and np.isin(test.labelled, training.labelled).mean() > _NATURAL_COPIES
    near = [] if are_many else near_copies(sample.without(groups), features, texts)
    return Overlap(
        [*(near or copies), *groups, *_in_pool(training, test, classifier)], bool(are_many or near)
    )


def _in_pool(training: HashedTable, test: HashedTable, classifier: Classifier) -> list[DataWarning]:
    """Warn if many test rows are among the unlabelled rows that the model learned from."""
    if classifier.recipe.unlabelled != "learn":
        return []
    pool, tested = hash_main_texts(classifier, training.table, test.table)
    share = np.isin(tested[test.labels >= 0], pool[training.labels < 0]).mean()
    message = (
        f"The training dataset has {share:.0%} of the test texts as unlabelled rows, which the model learns "
        "from, so the results may flatter it. Test on other texts, or add these labels and cross-validate."
    )
    return [DataWarning("tested_on_unlabelled", message)] if share > _NATURAL_COPIES else []


def _unlike_columns(training: Table, test: Table, columns: Mapping[str, Column]) -> set[str]:
    """Name the columns that the test set lacks, leaves empty or spells differently.

    The caller compares rows without these columns, since they would make a shared row look different.
    """
    ours, theirs = (match_columns(each, columns)[0] for each in (training, test))
    unlike = ours.keys() - theirs.keys()
    for name in ours.keys() & theirs.keys():
        before, now = ours[name].profile, theirs[name].profile
        if before is not None and now is not None and before.distinct:
            old, new = ({each.level for each in own.top_levels or ()} for own in (before, now))
            if not now.distinct or (len(new) == now.distinct and old and old.isdisjoint(new)):
                unlike.add(name)
    return unlike


def _exact_copies(training: HashedTable, test: HashedTable, classifier: Classifier) -> list[DataWarning]:
    """Warn of test rows that equal a row which is repeated in training. `shared_rows` misses these.

    Such matches are often chance. So warn only if training has many distinct rows, and one column alone
    nearly tells them apart.
    """
    kinds = len(np.unique(training.labelled))
    profiles = (column.profile for column in training.table.columns if column.name in classifier.columns)
    if 3 * kinds < len(training.labelled) or not any(each and 2 * each.distinct > kinds for each in profiles):
        return []
    labels = np.concatenate([training.labels, test.labels])
    fold_ids = np.where(labels < 0, -1, np.arange(len(labels)) >= len(training.labels)).astype(np.int8)
    folds = Folds.train_test(fold_ids)
    return duplicates_across_splits(np.concatenate([training.features, test.features]), folds, labels)


def _stored_and_wanted(table: Table, columns: Mapping[str, Column]) -> list[tuple[Column, Column]]:
    sources, _ = match_columns(table, columns)
    return [(stored, columns[name]) for name, stored in sources.items()]
