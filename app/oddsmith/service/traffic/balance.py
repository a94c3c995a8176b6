"""The warning on traffic whose outcomes are nearly all of one class, because the others are yet to come."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from oddsmith.errors import DataWarning, quoted
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.models.store import load_classifier

_HARDLY_ANY = 0.2
# Where this many are due, chance brings none less than once in a hundred times.
_FEWEST_DUE = 5


@dataclass
class OutcomeBalance:
    """Counts each class's outcomes, and adds up its posteriors over all the predictions."""

    outcomes: Counter[str] = field(default_factory=Counter)
    posteriors: Counter[str] = field(default_factory=Counter)
    unlabelled: int = 0

    def add(self, labels: pa.Array, posterior_sums: Mapping[str, float]) -> None:
        counts = {each["values"]: each["counts"] for each in labels.value_counts().to_pylist()}
        self.outcomes.update({label: counts.get(label, 0) for label in posterior_sums})
        self.posteriors.update(posterior_sums)
        self.unlabelled += labels.null_count

    def warnings(self, database: Database, name: str) -> list[DataWarning]:
        """Warn if the other classes have under a fifth of their due, and the unlabelled rows may hold it."""
        if not (labelled := self.outcomes.total()) or not self.unlabelled:
            return []
        ((label, count),) = self.outcomes.most_common(1)
        predicted, others = self.posteriors[label] / self.posteriors.total(), labelled - count

        def is_too_common(share: float) -> bool:
            due = labelled * (1 - share)
            return due >= _FEWEST_DUE and others < _HARDLY_ANY * due and self.unlabelled >= due / 2

        if not is_too_common(predicted):
            return []
        # Priors and class weights shift the posteriors by design, so the training rows must agree.
        with database.read() as connection:
            model = MODELS.find(connection, name)
        classifier = load_classifier(database, model.id)
        trained = dict(zip(classifier.classes, classifier.class_counts, strict=True))
        if not is_too_common(trained.get(label, 0) / classifier.class_counts.sum()):
            return []
        message = (
            f"{count:,} of {labelled:,} outcomes are {quoted(label)}, which has a mean posterior of "
            f"{predicted:.1%} in this traffic, and {self.unlabelled:,} predictions have no outcome yet. "
            "Do not train on these rows until the other outcomes are in."
        )
        return [DataWarning("partial_outcomes", message)]
