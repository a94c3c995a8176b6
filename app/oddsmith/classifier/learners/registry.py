"""The algorithms that a recipe can name."""

from dataclasses import replace

from oddsmith.classifier.features.base import Usage
from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.learners.naive_bayes import NaiveBayes
from oddsmith.classifier.recipe.recipe import Algorithm, Recipe
from oddsmith.embedding.source import EncoderId
from oddsmith.errors import InvalidInputError

# In the order in which `auto` tries them, the cheapest first.
LEARNERS: dict[Algorithm, Learner] = {each.name: each for each in (NaiveBayes(), LogisticRegression())}


def learner_of(recipe: Recipe) -> Learner:
    """Of a recipe that names its algorithm."""
    assert recipe.algorithm != "auto"
    return LEARNERS[recipe.algorithm]


def allowed_learners(recipe: Recipe) -> list[Learner]:
    if recipe.algorithm != "auto":
        return [learner_of(recipe)]
    if learners := [each for each in LEARNERS.values() if each.can_honour(recipe)]:
        return learners
    field = '"priors"' if recipe.priors else 'The rule "max_likelihood"'
    raise InvalidInputError(
        "invalid_recipe" if recipe.priors else "invalid_decision",
        f"{field} needs Naive Bayes, and the recipe also asks for what only a logistic regression has: "
        'curves, pairs, "monotone", "l1", a learned penalty, an encoder or "fit_to_loss". Remove one.',
    )


def usage_of(recipe: Recipe, encoder: EncoderId | None) -> Usage:
    """Of a recipe that has every choice made. `encoder` is what its "encoder" means, if it has one."""
    usage = learner_of(recipe).usage(recipe)
    return (
        replace(usage, encoder=encoder, keep_words=recipe.keep_words is not False)
        if recipe.encoder
        else usage
    )
