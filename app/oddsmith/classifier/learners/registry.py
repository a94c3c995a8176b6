"""The algorithms that a recipe can name."""

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.learners.naive_bayes import NaiveBayes
from oddsmith.classifier.recipe.recipe import Algorithm, Recipe

# In the order in which `auto` tries them. It falls back on the last where it cannot compare them.
LEARNERS: dict[Algorithm, Learner] = {each.name: each for each in (LogisticRegression(), NaiveBayes())}


def learner_of(recipe: Recipe) -> Learner:
    """Of a recipe that names its algorithm."""
    assert recipe.algorithm != "auto"
    return LEARNERS[recipe.algorithm]


def allowed_learners(recipe: Recipe) -> list[Learner]:
    if recipe.algorithm != "auto":
        return [learner_of(recipe)]
    needs_likelihoods = recipe.decision is not None and recipe.decision.rule == "max_likelihood"
    return [learner for learner in LEARNERS.values() if learner.is_generative or not needs_likelihoods]
