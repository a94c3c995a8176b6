"""The families that a recipe can name."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, get_args

from pydantic import BeforeValidator, Field
from pydantic.alias_generators import to_pascal
from typing_extensions import TypeAliasType

from oddsmith.classifier.features.bernoulli import BernoulliFamily
from oddsmith.classifier.features.categorical import CategoricalFamily
from oddsmith.classifier.features.family import Family, unsuitable_family
from oddsmith.classifier.features.gaussian import GaussianFamily
from oddsmith.classifier.features.multinomial import MultinomialFamily
from oddsmith.tabular.schema import Column

# The registry. The family "name" is the class `NameFamily` in this folder's `name.py`.
FamilyName = TypeAliasType(
    "FamilyName",
    Literal[
        "gaussian",
        "poisson",
        "bernoulli",
        "categorical",
        "binned",
        "multinomial",
    ],
)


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
    if column.type == "text":
        return MultinomialFamily()
    if column.type == "category":
        return CategoricalFamily()
    return BernoulliFamily() if column.profile and column.profile.binary else GaussianFamily()


def require_gaussian_vectors(families: Mapping[str, Family], columns: Iterable[Column]) -> None:
    for column in columns:
        if column.type == "vector" and families.get(column.name, GaussianFamily()).family != "gaussian":
            raise unsuitable_family(
                column, 'holds vectors, whose family is "gaussian". Remove it from "families".'
            )
