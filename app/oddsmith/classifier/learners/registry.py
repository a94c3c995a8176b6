"""The algorithms that a recipe can name."""

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.learners.naive_bayes import NaiveBayes
from oddsmith.classifier.recipe.recipe import Algorithm, Recipe

# In the order in which `auto` tries them, the cheapest first.
LEARNERS: dict[Algorithm, Learner] = {each.name: each for each in (NaiveBayes(), LogisticRegression())}


def learner_of(recipe: Recipe) -> Learner:
    """Of a recipe that names its algorithm."""
    assert recipe.algorithm != "auto"
    return LEARNERS[recipe.algorithm]


def allowed_learners(recipe: Recipe) -> list[Learner]:
    if recipe.algorithm != "auto":
        return [learner_of(recipe)]
    # If none can, the regression's refusal says why.
    return [each for each in LEARNERS.values() if each.can_honour(recipe)] or list(LEARNERS.values())[-1:]
