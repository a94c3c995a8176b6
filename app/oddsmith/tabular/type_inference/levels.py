"""Judge a column by its strings: whether it holds text or ids, and which spellings are one level."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from oddsmith.errors import DataWarning, listed, quoted
from oddsmith.tabular.name_hints import is_id_name, may_hold_codes
from oddsmith.tabular.options import with_fix
from oddsmith.tabular.schema import PADDING, Column
from oddsmith.tabular.type_inference.column_stats import ValueCounts
from oddsmith.tabular.values.booleans import are_booleans, truth
from oddsmith.tabular.values.cells import canonical_label, count_words, level_key
from oddsmith.tabular.values.level_index import loose_key
from oddsmith.tabular.values.missing import says_unknown

_MOST_NUMERALS = 2000
_FEWEST_IDS = 10
_MOST_FLAGS = 12
_REGIONS = frozenset({"EMEA", "APAC", "LATAM", "APJ", "ANZ", "MEA", "EU"})
# Punctuation beside a digit, and the minus of a grade such as "A-", carry meaning.
_IGNORED_PUNCTUATION = re.compile(
    r"""[\s'"\u2018\u2019\u201c\u201d]|[.,;:!]+$|(?<!\d)[.,;:_/\u2013\u2014-](?!\d|$)"""
)


def mean_words(value_counts: ValueCounts) -> float:
    sample = list(islice(value_counts.counts.items(), 500))
    words = sum(count_words(spelling[:100]) * count for spelling, count in sample)
    return words / max(sum(count for _, count in sample), 1)


def is_text(value_counts: ValueCounts) -> bool:
    """Say whether the cells are mostly distinct and of several words, or are many different sentences."""
    distinct = len(value_counts.counts)
    if value_counts.full or 2 * distinct > sum(value_counts.counts.values()):
        return mean_words(value_counts) >= 2
    return distinct >= 1000 and mean_words(value_counts) >= 5


def has_no_type_yet(column: Column) -> bool:
    """Say whether a stored column is a category only because it has had no value to go by."""
    if column.type != "category" or column.type_given or column.profile is None:
        return False
    return column.profile.distinct == len(column.top_levels) and all(map(says_unknown, column.top_levels))


def levels_spelt_like_na(value_counts: ValueCounts) -> list[str]:
    """Return the spellings, such as "NA", that usually mean missing but seem real levels in this column.

    "NA" is Namibia beside "FR", and North America beside "EMEA". A "?" is a token beside a ",".
    """
    levels = {spelling.strip(PADDING) for spelling in islice(value_counts.counts, 1000)}
    others = {level for level in levels if not says_unknown(level)}
    found = ["?", "."] if levels & {",", "!"} else []
    for spelling, has_case in (("NA", str.isupper), ("na", str.islower)):
        pairs = {level for level in others if len(level) == 2 and level.isalpha() and has_case(level)}
        are_answers = ("OK" in levels and len(others) <= 3) or are_booleans(others)
        if (2 * len(pairs) > len(others) and not are_answers) or (spelling == "NA" and levels & _REGIONS):
            found.append(spelling)
    return found


def holds_ids(column: Column) -> bool:
    """Say whether a stored category holds ids, judging by its name and its profile."""
    if (profile := column.profile) is None:
        return is_id_name(column.name)
    return _are_ids(column.name, column.top_levels, profile.distinct, are_distinct=profile.identifier)


def tells_ids_apart(column: Column, value_counts: ValueCounts, earlier: Column | None) -> bool:
    """Say whether a column that is being read holds ids, whose similar spellings must not be merged."""
    if earlier is not None:
        return holds_ids(earlier)
    counts = value_counts.counts
    are_distinct = len(counts) >= 0.98 * sum(counts.values())
    return _are_ids(column.name, islice(counts, _FEWEST_IDS), len(counts), are_distinct=are_distinct)


def _are_ids(name: str, some_levels: Iterable[str], distinct: int, *, are_distinct: bool) -> bool:
    has_digits = any(re.search(r"\d", level) for level in some_levels)
    looks_like_ids = distinct >= _FEWEST_IDS or has_digits or may_hold_codes(name)
    return is_id_name(name) or (are_distinct and looks_like_ids)


def merge_levels(
    column: Column, value_counts: ValueCounts, earlier: Column | None
) -> tuple[dict[str, str], list[DataWarning]]:
    """Map each rarer spelling of a level to its commonest one, and return warnings of what was merged.

    In an append, fewer spellings are merged, since they may be different levels of the `earlier` column.
    """
    is_loose = not column.case_sensitive and (earlier is None or earlier.na_is_missing)
    groups: dict[str, list[str]] = {}
    for spelling in value_counts.counts:
        key = level_key(column, spelling)
        groups.setdefault(loose_key(key) if is_loose else key, []).append(spelling)
    if is_loose and earlier is None and len(groups) <= _MOST_FLAGS and are_booleans(groups):
        groups = _by_boolean(groups)
    merged = [group for group in groups.values() if len(group) > 1]
    replacements: dict[str, str] = {}
    for group in merged:
        counts = Counter[str]()
        for spelling in group:
            counts[spelling.strip(PADDING)] += value_counts.counts[spelling]
        commonest = max(counts, key=counts.__getitem__)
        replacements |= {level: commonest for level in counts if level != commonest}
    return replacements, _merged_warning(column, merged) + _similar_warning(column, groups)


def without_point_zero(value_counts: ValueCounts) -> dict[str, str]:
    """Map codes like "10115.0" to "10115". pandas adds the ".0" if a column has a missing cell."""
    found = (re.fullmatch(r"([0-9]+)\.0+", spelling.strip(PADDING)) for spelling in value_counts.counts)
    return {match[0]: match[1] for match in found if match}


def _by_boolean(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    """Regroup spellings by their truth value, so that "1" and "true" fall in one group."""
    joined: dict[str, list[str]] = {}
    for key, group in groups.items():
        joined.setdefault(str(truth(key)), []).extend(group)
    return joined


def _merged_warning(column: Column, merged: list[list[str]]) -> list[DataWarning]:
    if not merged:
        return []
    message = (
        f"In column {quoted(column.name)}, spellings that differ only in letter case, spacing, a closing "
        "full stop or Unicode form, or as 1 does from true, were made one level: "
        f"{'; '.join(listed(group, 4) for group in merged[:3])}."
    )
    if column.case_sensitive:
        return [DataWarning("levels_merged", message, column.name)]
    return [with_fix("levels_merged", f"{message} To keep them apart,", column.name, case_sensitive="true")]


def _similar_warning(column: Column, groups: dict[str, list[str]]) -> list[DataWarning]:
    seen: dict[str, str] = {}
    for key, (level, *_) in groups.items():
        bare = _IGNORED_PUNCTUATION.sub("", key[:200]) + key[200:]
        if bare and bare in seen:
            message = (
                f"In column {quoted(column.name)}, {quoted(seen[bare])} and {quoted(level)} differ only in "
                "punctuation or inner spaces, and were kept apart. If they mean the same, spell them alike."
            )
            return [DataWarning("similar_levels", message, column.name)]
        seen[bare] = level
    return []


def numerals(column: Column, value_counts: ValueCounts, replacements: dict[str, str]) -> tuple[str, ...]:
    """List the levels whose spelling would be lost if they were read as numbers or dates, such as "1.0"."""
    spellings: dict[str, set[str]] = {}
    for spelling in islice(value_counts.counts, _MOST_NUMERALS):
        level = spelling.strip(PADDING)
        if label := canonical_label(level, column.decimal, column.day_first):
            spellings.setdefault(label, set()).add(replacements.get(level, level))
    respelled = (levels for label, levels in spellings.items() if levels != {label})
    return tuple(sorted(chain.from_iterable(respelled)))
