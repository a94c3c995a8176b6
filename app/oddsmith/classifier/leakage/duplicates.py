"""Copies of a row, exact or near, on both sides of a split."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.features.family import is_numeric
from oddsmith.classifier.leakage.split_sample import SplitSample
from oddsmith.classifier.readers.tokens import tokenise
from oddsmith.classifier.task.hashing import hash_keys
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.engine import dependence
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.folds import Folds
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column

_ROWS_TRIED = 250
_LONGEST_TEXT = 1500

_ADVICE = 'If these are copies, the results are too good: remove them, or set "group_column".'


def duplicates_across_splits(fingerprints: Ints, folds: Folds | None, labels: Ints) -> list[DataWarning]:
    """With no folds, each row is tested against all the others."""
    used = (labels if folds is None else folds.ids) >= 0
    kinds = dependence.copied_rows(fingerprints[used], labels[used])
    is_copied = kinds >= 0
    crossing, tested = int(np.count_nonzero(is_copied)), len(kinds)
    if crossing and folds is not None:
        crosses = dependence.crossing(kinds[is_copied], folds.take(used).take(is_copied))
        crossing, tested = int(crosses.sum()), folds.test_size()
    if crossing < max(dependence.LEAST_DEPENDENT_SHARE * tested, 1):
        return []
    message = (
        f"{crossing:,} of {tested:,} test rows have a duplicate, with the same features and label, among "
        f"their training rows. {_ADVICE}"
    )
    return [DataWarning("duplicate_rows", message)]


def near_copies(
    sample: SplitSample, features: Sequence[Column], texts: Mapping[str, TextProfile]
) -> list[DataWarning]:
    """Such as a text with a word changed, or measurements with a little noise added."""
    folds, features = sample.folds, [column for column in features if column.name in sample.keys]
    hashes = hash_keys(np.reshape([sample.keys[column.name] for column in features], (-1, len(folds.ids))))
    _, kinds, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    # Equal rows are common by chance, and are judged apart.
    tested = np.flatnonzero(np.isin(folds.ids, folds.test_folds()) & (sizes[kinds] == 1))
    if not len(tested):
        return []
    tried = np.random.default_rng(0).permutation(tested)[:_ROWS_TRIED]
    squares = _squared_distances(sample, features, texts, tried)
    trains_on_fold = folds.training_mask()[folds.testing_splits()[tried]]
    squares[~trains_on_fold[:, folds.ids]] = np.inf
    share = dependence.near_copies(squares, sample.labels[tried], sample.labels)
    message = f"In a sample, {share:.0%} of test rows have a near copy among their training rows. {_ADVICE}"
    return [DataWarning("duplicate_rows", message)] if share else []


def _squared_distances(
    sample: SplitSample, features: Sequence[Column], texts: Mapping[str, TextProfile], tried: Ints
) -> Floats:
    """(tried, rows). Between unrelated rows each column adds about 2, whatever its type."""
    numbers = _standardised([sample.keys[column.name] for column in features if is_numeric(column)], sample)
    norms = np.square(numbers).sum(axis=0)
    squares: Floats = norms[tried, None] - 2 * numbers[:, tried].T @ numbers + norms
    mismatches = np.zeros(squares.shape, np.uint16)
    for column in features:
        if column.name in texts:
            squares += _between_texts(sample.texts[column.name], texts[column.name], tried)
        elif not is_numeric(column):
            _, codes = np.unique(sample.keys[column.name], return_inverse=True)
            mismatches += codes[tried, None] != codes
    squares += 2 * mismatches
    # Equal rows must tie, and the products above have rounding errors.
    squares[squares < 1e-10] = 0
    return squares


def _standardised(columns: Sequence[Floats], sample: SplitSample) -> Floats:
    numbers = np.ma.masked_invalid(np.reshape(columns, (len(columns), len(sample.labels))))
    numbers /= np.abs(numbers).max(axis=1, keepdims=True)
    numbers -= numbers.mean(axis=1, keepdims=True)
    centred = numbers.filled(0)
    return divide_or_zero(centred, centred.std(axis=1, keepdims=True))


def _between_texts(texts: pa.StringArray, profile: TextProfile, tried: Ints) -> Floats:
    """Squared distances between the texts' sets of terms, each scaled to length 1."""
    starts = pc.utf8_slice_codeunits(texts, 0, _LONGEST_TEXT)
    tokens = (
        tokenise(starts, "characters", (2, 2)) if profile.is_unspaced else tokenise(starts, "words", (1, 1))
    )
    bag = tokens.counted(np.arange(len(tokens.terms)), len(tokens.terms))
    sizes = np.diff(bag.counts.indptr)
    units = bag.with_values(sizes[bag.entry_rows()] ** -0.5).counts
    shared = np.unique(units[tried].indices)
    products = (units[:, shared] @ units[tried][:, shared].T.toarray()).T
    squares: Floats = np.sign(sizes)[tried, None] - 2 * products + np.sign(sizes)
    return squares
