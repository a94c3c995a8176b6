"""This module writes a model as one SQL query, which gives a table's rows their labels and posteriors.

An expression that is used more than once becomes a helper column, in a chain of common table expressions. The
helpers must not show in the result. Most dialects drop them with `* EXCEPT`, those in `_LATERAL` compute them
in a lateral subquery, and SQLite does so inside `json_each`.
"""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlglot

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.portable.formula import write_formula
from oddsmith.classifier.portable.sql_writer import ROWS, Scalar, SqlExpression, SqlWriter, too_large_for_sql
from oddsmith.errors import InvalidInputError, quoted

# Postgres takes 1,664 columns in a query, and SQLite 127 arguments to a function.
_MOST_HELPERS, _MOST_CLASSES = 1500, 100
# The query's own names start with this, since one that a table's column had too would be read in its place.
_PREFIX = "_os_"
# These dialects cannot leave columns out of `*`, so each row is scored in a subquery that is joined to it.
_LATERAL = "postgres", "sqlite", "mysql", "trino"
# Without an offset, these two would put a copy of a helper's expression wherever it is used.
_FENCES = {"postgres": " OFFSET 0", "sqlite": " LIMIT -1 OFFSET 0"}


def to_sql(classifier: Classifier, table: str, dialect: str) -> str:
    """Return a query of the table's columns, `predicted_label` and each `p_CLASS`."""
    if len(classifier.classes) > _MOST_CLASSES:
        raise too_large_for_sql(f"over {_MOST_CLASSES} classes")
    writer = SqlWriter(dialect)
    source = f"{'.'.join(map(writer.name, _name_parts(table)))} AS {ROWS}"
    posteriors, choice, labels = write_formula(writer, classifier)
    names = [writer.name(name) for name in ("predicted_label", *(f"p_{each}" for each in classifier.classes))]
    chain = _Chain([writer.label(choice, labels), *map(writer.typed, posteriors.form)])
    if dialect not in _LATERAL:
        stages, last = chain.stages(source, "")
        own = f"SELECT {ROWS}.* EXCEPT ({', '.join(chain.helpers)})" if chain.helpers else f"SELECT {ROWS}.*"
        selected = _listed([sqlglot.parse_one(own).sql(dialect), *_aliased(chain.results, names)])
        return f"{stages}{selected}\nFROM {last}\n"
    stages, last = chain.stages(None, _FENCES.get(dialect, ""))
    origin = "" if last is None else f"\nFROM {last}"
    if dialect == "sqlite":  # it has no lateral subqueries, but a table-valued function may read the row
        results = [f"json_extract(scored.value, '$[{at}]')" for at in range(len(names))]
        joined = (
            f"json_each((\n{stages}SELECT json_array(json_array(\n  {_listed(chain.results)})){origin}\n))"
        )
    else:
        places = [f"_result_{at}" for at in range(len(names))]
        results = [f"scored.{place}" for place in places]
        joined = f"LATERAL (\n{stages}SELECT\n  {_listed(_aliased(chain.results, places))}{origin}\n)"
    selected = _listed([f"SELECT {ROWS}.*", *_aliased(results, names)])
    return f"{selected}\nFROM {source}\nCROSS JOIN {joined} AS scored\n"


def _name_parts(table: str) -> list[str]:
    """Split a table's name at its dots. A part in double quotes may hold dots."""
    try:
        (parts,) = csv.reader([table], delimiter=".", strict=True)
    except (csv.Error, ValueError):
        parts = []
    if not (parts and all(parts)):
        raise InvalidInputError(
            "invalid_request", f'"table" is {quoted(table)}. Give a name such as loans or analytics.loans.'
        )
    return parts


def _aliased(texts: Sequence[str], names: Sequence[str]) -> list[str]:
    return [f"{text} AS {name}" for text, name in zip(texts, names, strict=True)]


def _listed(texts: Sequence[str]) -> str:
    return ",\n  ".join(texts)


class _Chain:
    """A _Chain spells out some expressions, and gives a helper column to each part that they repeat."""

    def __init__(self, results: Sequence[Scalar]) -> None:
        self._uses = Counter[SqlExpression]()
        waiting = [each for each in results if isinstance(each, SqlExpression)]
        while waiting:
            self._uses[expression := waiting.pop()] += 1
            if self._uses[expression] == 1:
                waiting += (part for part in expression.parts if isinstance(part, SqlExpression))
        if sum(uses > 1 for uses in self._uses.values()) > _MOST_HELPERS:
            raise too_large_for_sql(f"over {_MOST_HELPERS:,} helper columns")
        self._helpers: dict[SqlExpression, tuple[str, int]] = {}
        self._by_stage = defaultdict[int, list[str]](list)
        self.results = [self._spelt(each)[0] for each in results]

    @property
    def helpers(self) -> list[str]:
        return [name for name, _ in self._helpers.values()]

    def stages(self, source: str | None, fence: str) -> tuple[str, str | None]:
        """Return the WITH clause, whose first stage reads `source`, and what the last stage is read as.

        With no source, the stages read the row of the query around them.
        """
        stages, alias = [], "" if source is None else f" AS {ROWS}"
        for number, helpers in sorted(self._by_stage.items()):
            selected = _listed(helpers if source is None else ["*", *helpers])
            origin = "" if source is None else f"\n  FROM {source}"
            stages.append(f"{_PREFIX}stage_{number} AS (SELECT\n  {selected}{origin}{fence})")
            source = f"{_PREFIX}stage_{number}{alias}"
        return "WITH " + ",\n".join(stages) + "\n" if stages else "", source

    def _spelt(self, part: str | Scalar) -> tuple[str, int]:
        """Return a part's SQL, and the last stage whose helpers it reads."""
        if isinstance(part, str):
            return part, 0
        if not isinstance(part, SqlExpression):
            # Without an exponent, DuckDB would read a decimal, and SQLite might divide whole numbers.
            return (text if "e" in (text := repr(part)) else f"{text.removesuffix('.0')}e0"), 0
        if part in self._helpers:
            return self._helpers[part]
        texts, stages = zip(*map(self._spelt, part.parts), strict=True)
        if self._uses[part] == 1:
            return "".join(texts), max(stages)
        name, stage = self._helpers[part] = f"{_PREFIX}h{len(self._helpers) + 1}", max(stages) + 1
        self._by_stage[stage].append(f"{''.join(texts)} AS {name}")
        return name, stage
