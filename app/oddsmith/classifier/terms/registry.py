"""The registry lists the families that a recipe can name, and gives each type of column its default."""

from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, get_args

from pydantic import BeforeValidator, Field
from pydantic.alias_generators import to_pascal
from typing_extensions import TypeAliasType

from oddsmith.classifier.terms.bernoulli import BernoulliFamily
from oddsmith.classifier.terms.categorical import CategoricalFamily
from oddsmith.classifier.terms.family import Family, unsuitable_family
from oddsmith.classifier.terms.gaussian import GaussianFamily
from oddsmith.classifier.terms.multinomial import MultinomialFamily
from oddsmith.classifier.terms.sparse import SparseFamily
from oddsmith.classifier.terms.vectors import VectorFamily
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column

# The family "name" is the class `NameFamily` in this folder's `name.py`.
FamilyName = TypeAliasType(
    "FamilyName",
    Literal[
        "gaussian",
        "poisson",
        "bernoulli",
        "categorical",
        "binned",
        "multinomial",
        "calendar",
        "kernel",
    ],
)

# A column of one of these types has many values in each cell, and so can have only this family.
_ONLY_FAMILIES: dict[str, Family] = {"vector": VectorFamily(), "sparse": SparseFamily()}


def _family_class(name: str) -> type[Family]:
    found: type[Family] = resolve_name(f"{__package__}.{name}:{to_pascal(name)}Family")
    return found


if TYPE_CHECKING:
    _AnyFamily: TypeAlias = Family
else:
    _UNION = reduce(or_, map(_family_class, get_args(FamilyName.__value__)))
    _AnyFamily = Annotated[_UNION, Field(discriminator="family")]

FamilyChoice: TypeAlias = Annotated[
    _AnyFamily,
    BeforeValidator(
        lambda choice: {"family": choice} if isinstance(choice, str) else choice,
        json_schema_input_type=FamilyName | _AnyFamily,
    ),
]


def default_family(column: Column) -> Family:
    if not type_of(column).is_scalar:
        if column.type not in _ONLY_FAMILIES:
            raise unsuitable_family(column, f'holds {type_of(column).plural}. Name it in "exclude".')
        return _ONLY_FAMILIES[column.type]
    if column.type == "text":
        return MultinomialFamily()
    if column.type == "category":
        return CategoricalFamily()
    return BernoulliFamily() if column.profile and column.profile.binary else GaussianFamily()


def family_for(column: Column, given: Family | None) -> Family:
    """Return the given family, or else the default, with every option filled in for the column."""
    if given is None:
        return default_family(column).for_column(column)
    if type_of(column).is_scalar:
        return given.for_column(column)
    if given.family != (only := default_family(column)).family:
        reason = (
            f'holds {type_of(column).plural}, whose family is "{only.family}". Remove it from "families".'
        )
        raise unsuitable_family(column, reason)
    return only.model_copy(update=given.model_dump()).for_column(column)
