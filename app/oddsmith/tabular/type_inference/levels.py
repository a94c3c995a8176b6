"""What a column's spellings say about it: whether it is text, and which levels are one."""

import re
from itertools import chain, islice

from oddsmith.errors import Notice, listed, quoted
from oddsmith.tabular.options import with_fix
from oddsmith.tabular.schema import PADDING, Column
from oddsmith.tabular.type_inference.column_stats import ValueCounts
from oddsmith.tabular.values.cells import canonical_label, level_key
from oddsmith.tabular.values.words import count_words

_MOST_NUMERALS = 2000
_BOOLEANS = dict.fromkeys(("true", "1", "1.0"), "true") | dict.fromkeys(("false", "0", "0.0"), "false")
# Punctuation beside a digit, and the minus of a grade such as "A-", carry meaning.
_IDLE_PUNCTUATION = re.compile(
    r"""[\s'"\u2018\u2019\u201c\u201d]|[.,;:!]+$|(?<!\d)[.,;:_/\u2013\u2014-](?!\d|$)"""
)


def mean_words(value_counts: ValueCounts) -> float:
    sample = list(islice(value_counts.counts.items(), 500))
    words = sum(count_words(spelling[:100]) * count for spelling, count in sample)
    return words / max(sum(count for _, count in sample), 1)


def is_text(value_counts: ValueCounts) -> bool:
    """Mostly distinct cells of several words, or a great many different sentences."""
    distinct = len(value_counts.counts)
    if value_counts.full or 2 * distinct > sum(value_counts.counts.values()):
        return mean_words(value_counts) >= 2
    return distinct >= 1000 and mean_words(value_counts) >= 5


def merge_levels(column: Column, value_counts: ValueCounts) -> tuple[dict[str, str], list[Notice]]:
    """Each trimmed spelling that gives way to a more common one, and what the user should know."""
    groups: dict[str, list[str]] = {}
    for spelling in value_counts.counts:
        groups.setdefault(level_key(column, spelling), []).append(spelling)
    if groups.keys() <= _BOOLEANS.keys() and not column.case_sensitive:
        groups = _by_boolean(groups)
    merged = [group for group in groups.values() if len(group) > 1]
    replacements: dict[str, str] = {}
    for group in merged:
        counts = dict.fromkeys((spelling.strip(PADDING) for spelling in group), 0)
        for spelling in group:
            counts[spelling.strip(PADDING)] += value_counts.counts[spelling]
        commonest = max(counts, key=counts.__getitem__)
        replacements |= {level: commonest for level in counts if level != commonest}
    return replacements, _merged_notice(column, merged) + _similar_notice(column, groups)


def _by_boolean(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    """A column of flags that several programs wrote may have both 1 and true."""
    joined: dict[str, list[str]] = {}
    for key, group in groups.items():
        joined.setdefault(_BOOLEANS[key], []).extend(group)
    return joined


def _merged_notice(column: Column, merged: list[list[str]]) -> list[Notice]:
    if not merged:
        return []
    message = (
        f"In column {quoted(column.name)}, spellings that differ only in letter case, outer spaces or "
        "Unicode form, or as 1 does from true, were made one level: "
        f"{'; '.join(listed(group, 4) for group in merged[:3])}."
    )
    if column.case_sensitive:
        return [Notice("levels_merged", message, column.name)]
    return [
        with_fix("levels_merged", f"{message} To tell letter case apart,", column.name, case_sensitive="true")
    ]


def _similar_notice(column: Column, groups: dict[str, list[str]]) -> list[Notice]:
    seen: dict[str, str] = {}
    for key, (level, *_) in groups.items():
        bare = _IDLE_PUNCTUATION.sub("", key[:200]) + key[200:]
        if bare and bare in seen:
            message = (
                f"In column {quoted(column.name)}, {quoted(seen[bare])} and {quoted(level)} differ only in "
                "punctuation or inner spaces, and were kept apart. If they mean the same, spell them alike."
            )
            return [Notice("similar_levels", message, column.name)]
        seen[bare] = level
    return []


def numerals(column: Column, value_counts: ValueCounts, replacements: dict[str, str]) -> tuple[str, ...]:
    """The levels that share a number or date with another spelling than its own. See `Column.numerals`."""
    spellings: dict[str, set[str]] = {}
    for spelling in islice(value_counts.counts, _MOST_NUMERALS):
        level = spelling.strip(PADDING)
        if label := canonical_label(level, column.decimal, column.day_first):
            spellings.setdefault(label, set()).add(replacements.get(level, level))
    respelled = (levels for label, levels in spellings.items() if levels != {label})
    return tuple(sorted(chain.from_iterable(respelled)))
