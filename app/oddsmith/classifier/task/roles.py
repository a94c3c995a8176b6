"""Each column of a table gets one role in a recipe: target, weight, group, time, fold, feature or none.

`with_names_matched` matches a recipe's names to the table's, `assign_roles` decides, and `checks.py` checks.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.table import Table, find_column
from oddsmith.classifier.task.saved_indexes import FEWEST_ROWS_FOR_IDENTIFIERS, saved_indexes
from oddsmith.classifier.task.subjects import find_group_column, is_subject_id
from oddsmith.classifier.task.text_columns import TextProfile, text_profiles
from oddsmith.classifier.task.time_order import find_time_column
from oddsmith.classifier.terms.family import Family
from oddsmith.classifier.terms.gaussian import GaussianFamily
from oddsmith.classifier.terms.interactions import pairs_with_itself
from oddsmith.classifier.terms.multinomial import MultinomialFamily
from oddsmith.classifier.terms.registry import default_family, family_for
from oddsmith.classifier.terms.words import WordFamily
from oddsmith.engine.arrays import Ints
from oddsmith.engine.dependence import LEAST_DEPENDENT_SHARE
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import Column

WhyLeftOut: TypeAlias = Literal["date", "idle date", "outcome date", "row id", "saved index", "group"]

_SPECIAL_FIELDS = "target", "weight_column", "group_column", "time_column"
_CHARACTERS = {"tokens": "characters", "ngrams": (1, 2)}


@dataclass(frozen=True)
class Roles:
    """The roles say what each column is for, whether the recipe said so or it was detected in the table."""

    special: dict[str, str]
    """`special` maps fields such as "target" and "resampling.column" to the columns that play those parts."""
    subjects: Ints | None
    """`subjects` has each row's group code if the group column was detected, to save a second read."""
    offered: tuple[Column, ...]
    """These are the candidate features. `features` has the ones that are not in `left_out`."""
    left_out: dict[str, WhyLeftOut]
    id_like_texts: frozenset[str]
    """These features look like row ids but hold text. `auto` drops them unless their words help."""
    candidate_dates: tuple[Column, ...]
    """These dates are not among the features. `auto` adds one if its weekday, hour or month helps."""
    families: dict[str, Family]
    """`families` has the families that are settled. `auto` or the defaults choose the others."""
    texts: dict[str, TextProfile]

    @cached_property
    def features(self) -> tuple[Column, ...]:
        return tuple(column for column in self.offered if column.name not in self.left_out)

    def written_into(self, asked: Recipe) -> Recipe:
        """Return the recipe that names these roles outright, as a reply shows it."""
        columns = {column.name: column for column in self.features}
        # A list would stop `auto` from dropping an id-like text, and from adding a date.
        is_listed = bool(columns) and not (self.id_like_texts or self.candidate_dates)
        return asked.changed(
            **{field: name for field, name in self.special.items() if field in Recipe.model_fields},
            ordered=asked.ordered or "time_column" in self.special,
            features=list(columns) if is_listed else None,
            exclude=None if is_listed else asked.exclude,
            families={name: family_for(columns[name], each) for name, each in self.families.items()} or None,
            number_family=None,
        )


def with_names_matched(recipe: Recipe, table: Table) -> Recipe:
    """Spell each column of the recipe as the table does, and give each spline and interaction once."""
    known = {column.name for column in table.columns}

    def find(name: str, field: str) -> str:
        return name if name in known else find_column(table, name, field).name

    fields: dict[str, object] = {}
    for field in _SPECIAL_FIELDS:
        if isinstance(name := getattr(recipe, field), str):
            fields[field] = find(name, field)
    for field in ("families", "monotone"):
        by_column = {find(name, field): value for name, value in (getattr(recipe, field) or {}).items()}
        if len(by_column) < len(getattr(recipe, field) or ()):
            raise invalid_recipe(f'"{field}" names one column twice, in two spellings. Keep one.')
        fields[field] = by_column or None
    for field in ("smooth", "exclude", "features"):
        if isinstance(names := getattr(recipe, field), list):
            fields[field] = list(dict.fromkeys(find(name, field) for name in names))
    if isinstance(recipe.interactions, list):
        pairs: dict[frozenset[str], list[str]] = {}
        cycles = {find(name, "families"): each.cycles for name, each in (recipe.families or {}).items()}
        for pair in ([find(name, "interactions") for name in given] for given in recipe.interactions):
            if pair[0] == pair[1] and not pairs_with_itself(cycles.get(pair[0], ())):
                raise invalid_recipe(
                    f'"interactions" pairs {quoted(pair[0])} with itself. For a curve, use "smooth". For a '
                    'date\'s weekday by its hour, give it the family "calendar" with both parts.'
                )
            pairs.setdefault(frozenset(pair), pair)
        fields["interactions"] = list(pairs.values())
    return recipe.changed(**fields)


def assign_roles(table: Table, asked: Recipe, labels: Ints, resampling: Resampling | None) -> Roles:
    """Decide every column's role. `asked` has its names matched, and `resampling` is a cross-validation's."""
    special, subjects = _special_columns(table, asked, labels, resampling)
    offered, group = _offered_columns(table, asked, special), special.get("group_column")
    left_out: dict[str, WhyLeftOut] = {}
    if group and asked.features is None and group not in asked.named_features:
        left_out[group] = "group"
    others = [column for column in offered if column.name not in left_out]
    texts = text_profiles(table, others)
    doubtful = _doubtful_features(table, asked, others, texts)
    hold_text = doubtful.keys() & texts.keys()
    if asked.algorithm != "auto":
        # With no search to try their words, only sentences are kept, unless nothing else is left.
        hold_text = {name for name in hold_text if texts[name].has_sentences or len(doubtful) == len(others)}
    left_out |= {name: why for name, why in doubtful.items() if name not in hold_text}
    id_like = frozenset(hold_text if asked.algorithm == "auto" else ())
    features = [column for column in others if column.name not in left_out]
    families = _settled_families(asked, features, texts)
    dates = _candidate_dates(table, asked, special, left_out)
    return Roles(special, subjects, tuple(offered), left_out, id_like, dates, families, texts)


def _candidate_dates(
    table: Table, asked: Recipe, special: Mapping[str, str], left_out: Mapping[str, WhyLeftOut]
) -> tuple[Column, ...]:
    """List the dates that the recipe leaves to `auto`. The time column may be among them."""
    if asked.algorithm != "auto" or asked.features is not None:
        return ()
    names = {name for name, why in left_out.items() if why == "date"} | {special.get("time_column")}
    names -= {*(asked.exclude or ()), *asked.named_features, special.get("resampling.column")}
    return tuple(
        each
        for each in table.columns
        if each.name in names and each.type == "date" and not _is_bookkeeping(each)
    )


def _special_columns(
    table: Table, asked: Recipe, labels: Ints, resampling: Resampling | None
) -> tuple[dict[str, str], Ints | None]:
    """Return `Roles.special` and `Roles.subjects`, detecting the columns that the recipe does not name."""
    special = {field: name for field in _SPECIAL_FIELDS if isinstance(name := getattr(asked, field), str)}
    if resampling and resampling.method == "column":
        special["resampling.column"] = find_column(table, resampling.column, "resampling.column").name
    if asked.weight_column is None:
        has_other_use = {asked.target, *(asked.features or ()), *(asked.families or ())}
        declared = (each.name for each in table.columns if each.profile and each.profile.row_weights)
        if name := next((each for each in declared if each not in has_other_use), None):
            special["weight_column"] = name
    taken = {special[field] for field in special.keys() - {"group_column", "time_column"}}
    if asked.time_column is None and (asked.ordered or (resampling and resampling.method == "forward")):
        is_split = resampling is not None or asked.compares_candidates or asked.is_calibrated
        named = (*(asked.features or ()), *asked.named_features)
        features = {name for name in named if not may_also_be_feature(asked, "time_column", name)}
        if name := find_time_column(table, labels, taken | features, is_split=is_split):
            special["time_column"] = name
    # A model for later rows is usually for the same subjects, so only random splits get groups unasked.
    is_random = not (asked.ordered or "time_column" in special)
    if asked.group_column is None and is_random and (found := find_group_column(table, labels, taken)):
        special["group_column"], subjects = found
        return special, subjects
    return special, None


def may_also_be_feature(asked: Recipe, field: str, name: str) -> bool:
    """Say whether the column in `field` may be a feature too. A group may, and so may a time's cycles."""
    family = (asked.families or {}).get(name)
    return field == "group_column" or (field == "time_column" and bool(family and family.cycles))


def _offered_columns(table: Table, asked: Recipe, special: Mapping[str, str]) -> list[Column]:
    """List the recipe's features, or else every column that has no other part, less what it excludes."""
    excluded = set(asked.exclude or ())
    if asked.features is not None:
        by_name = {column.name: column for column in table.columns}
        return [by_name[name] for name in asked.features if name not in excluded]
    excluded |= {name for field, name in special.items() if not may_also_be_feature(asked, field, name)}
    named = asked.named_features
    return [
        each
        for each in table.columns
        if each.name not in excluded and (each.name in named or not _is_bookkeeping(each))
    ]


def _doubtful_features(
    table: Table, asked: Recipe, columns: Sequence[Column], texts: Collection[str]
) -> dict[str, WhyLeftOut]:
    """Find the date and id columns to leave out, with the reason. Skip any that the recipe needs."""
    if asked.features is not None:
        return {}
    reasons, needed = _dates_and_ids(table), set(asked.named_features)
    if asked.encoder and not reads_any_text(columns, asked):
        # The encoder needs something to read, and an upload types few or short texts as a category.
        needed.update(texts)
    return {
        each.name: reasons[each.name] for each in columns if each.name in reasons and each.name not in needed
    }


def reads_any_text(columns: Sequence[Column], asked: Recipe) -> bool:
    """Say whether the recipe's families, or the defaults, read any of these columns as text."""
    return any(family_for(column, (asked.families or {}).get(column.name)).token_unit for column in columns)


def _settled_families(
    asked: Recipe, features: Sequence[Column], texts: Mapping[str, TextProfile]
) -> dict[str, Family]:
    """Return the families that the recipe fixes, by column. `auto` or the defaults choose the rest."""
    given, named = asked.families or {}, asked.named_features
    splines = {name for name, field in asked.term_columns if field == "smooth"}
    families = {}
    for column in features:
        name, of_numbers = column.name, asked.number_family if column.type == "number" else None
        if name in texts and (name in given or not (asked.algorithm == "auto" or name in named)):
            families[name] = _text_family(given.get(name), texts[name])
        elif name in given:
            families[name] = given[name]
        elif name in splines:
            families[name] = GaussianFamily()
        elif of_numbers or name in named:
            families[name] = of_numbers or default_family(column)
    return families


def _text_family(given: Family | None, text: TextProfile) -> Family:
    """Read a text by its words, or by its characters if it has no spaces, unless `given` says otherwise."""
    family = given or MultinomialFamily()
    options = family.model_dump()
    is_open = isinstance(family, WordFamily) and not {"tokens", "character_ngrams"} & options.keys()
    return family.model_copy(update=_CHARACTERS | options) if is_open and text.is_unspaced else family


def default_features(table: Table) -> list[Column]:
    """List the columns that describe a row. Those are all but dates, ids and bookkeeping."""
    left_out = _dates_and_ids(table)
    texts = text_profiles(table, (column for column in table.columns if column.name in left_out))
    return [
        column
        for column in table.columns
        if not _is_bookkeeping(column)
        and (column.name not in left_out or (column.name in texts and texts[column.name].has_sentences))
    ]


def _is_bookkeeping(column: Column) -> bool:
    """Say whether the column is metadata, such as a recorded prediction or an ARFF file's row weights."""
    return column.profile is not None and (column.profile.added or column.profile.row_weights)


def _dates_and_ids(table: Table) -> dict[str, WhyLeftOut]:
    """Find the columns that are no features unless a recipe names them."""
    rows, indexes, reasons = sum(table.partition_sizes), saved_indexes(table), dict[str, WhyLeftOut]()
    for column in table.columns:
        if column.type == "date" or column.undecided_dates:
            reasons[column.name] = "date"
        elif rows >= FEWEST_ROWS_FOR_IDENTIFIERS and _is_row_id(column, rows):
            reasons[column.name] = "row id"
        elif column.name in indexes:
            reasons[column.name] = "saved index"
    return reasons


def _is_row_id(column: Column, rows: int) -> bool:
    """Say whether the column identifies rows. A subject's id counts if its values hardly ever repeat."""
    profile = column.profile
    return profile is not None and (
        profile.identifier
        or (is_subject_id(column.name) and profile.distinct >= (1 - LEAST_DEPENDENT_SHARE) * rows)
    )


def invalid_recipe(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_recipe", detail)
