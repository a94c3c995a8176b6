"""A retraining's gate holds out the newest rows that are not yet learned, and tests on them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.classifier.leakage.overlap import HashedTable, hash_main_texts
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.time_order import read_times
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.catalogue import AUC
from oddsmith.engine.progress import Progress
from oddsmith.engine.resampling import in_time_order
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.evaluations.gate import require_same_target
from oddsmith.service.evaluations.jobs import draft_test
from oddsmith.service.evaluations.model_tests import ModelUnderTest
from oddsmith.service.evaluations.requests import TestOptions
from oddsmith.service.evaluations.schemas import Metric
from oddsmith.service.evaluations.store import EvaluationDraft
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.promotion import GateEvidence
from oddsmith.service.models.versions import Version
from oddsmith.service.retraining.new_rows import NewRows
from oddsmith.service.retraining.schemas import RetrainingGate

_ONE_IN = 5
# On rows of one class, any model that merely leans towards that class would win.
_FEWEST_OF_OTHER_CLASSES = 3
# An AUC below this, whose interval reaches 0.5, suggests that the outcomes came under the wrong ids.
_WEAK_AUC = 0.6
_NO_SKILL = DataWarning(
    "no_skill_shown",
    "It ranks the gate's test rows no better than chance. Check that the outcomes have the right ids.",
)
_FEW_CLASSES = DataWarning(
    "few_classes_tested",
    "The gate's test rows lack most of the usual classes, so nothing shows that it still knows those.",
)


@dataclass(frozen=True)
class HeldOutGate:
    """A HeldOutGate is a retraining's gate, with its rival and a mark on each row that it holds out."""

    gate: RetrainingGate
    rival: ModelUnderTest
    rows: NewRows
    held_out: Bools
    withheld: Bools
    """`withheld` marks the rows that the new version must not learn: those held out, and their copies."""
    class_counts: Ints
    """`class_counts` counts the held-out rows of each of the parent's classes."""
    class_shares: Floats
    """`class_shares` has those classes' shares of the parent's training rows."""

    @classmethod
    def of(
        cls,
        attempt: Attempt,
        gate: RetrainingGate,
        parent: Version,
        classifier: Classifier,
        live: Version,
        rows: NewRows,
    ) -> Self:
        database = attempt.database
        rival = live if gate.against is None else Version(MODELS.get(database, gate.against))
        require_same_target(parent, rival)
        # If a version's training rows are gone, it may have learned any row that the dataset already had.
        learned = [each.open(database) or rows.base.dataset for each in {parent.trained_on, rival.trained_on}]
        held_out, withheld, counts = _newest_unlearned(attempt, rows.dataset, classifier, learned)
        shares = classifier.class_counts / classifier.class_counts.sum()
        return cls(
            gate,
            ModelUnderTest.load(database, rival),
            rows,
            held_out,
            withheld,
            counts[: len(shares)],
            shares,
        )

    def test(
        self, attempt: Attempt, candidate: ModelUnderTest, live_id: str, progress: Progress
    ) -> tuple[EvaluationDraft, GateEvidence | None]:
        """Test the new version and the rival. If the gate promotes, also return its evidence."""
        options, models = TestOptions(gate=self.gate), [candidate, self.rival]
        draft, evidence = draft_test(
            attempt, models, self.rows.dataset, options, live_id, progress, self.held_out
        )
        found = evidence.gate if evidence else None
        if found and self.rows.traffic:
            # Live traffic goes on repeating its usual texts, so near copies do not flatter a model here.
            is_resent = any(each.code == "trained_on_this_data" for each in draft.warnings)
            found = replace(found, learned_test_rows=is_resent)
        return draft, found and replace(found, doubt=self._doubt(draft.summary.metrics[AUC.name]))

    def _doubt(self, auc: Metric) -> DataWarning | None:
        """Return a reason to distrust the held-out rows, if there is one.

        A short burst of a few classes, or a spell of outcomes under the wrong ids, would otherwise promote a
        model that has forgotten what the live one knows.
        """
        shares, counts = self.class_shares, self.class_counts
        # A class of share p is among n rows with a chance of 1 - (1 - p)ⁿ.
        if shares[counts > 0].sum() < shares @ (1 - (1 - shares) ** counts.sum()) / 2:
            return _FEW_CLASSES
        is_chance = auc.value is not None and auc.value < _WEAK_AUC and (auc.interval or (0, 1))[0] <= 0.5
        return _NO_SKILL if is_chance and not self.rival.version.warns("no_signal") else None


def _newest_unlearned(
    attempt: Attempt, dataset: StoredDataset, classifier: Classifier, learned: Iterable[StoredDataset]
) -> tuple[Bools, Bools, Ints]:
    """Mark the newest fifth of the labelled rows that are in none of `learned`, or refuse too few.

    Also return those marks with the unlabelled copies that the model would learn, and the count of each label
    among the marked rows, the classifier's classes first.
    """
    with open_table(dataset, attempt.settings) as table:
        rows = HashedTable.of(table, classifier)
        times = read_times(rows.table, classifier.recipe, rows.labels)
        texts = (
            hash_main_texts(classifier, rows.table)[0] if classifier.recipe.unlabelled == "learn" else None
        )
    is_new = rows.labels >= 0
    for each in learned:
        with open_table(each, attempt.settings) as table:
            is_new &= rows.rows_beyond(HashedTable.of(table, classifier))
    new = in_time_order(np.where(is_new, rows.labels, -1), times)
    if not len(new):
        detail = "There is nothing new to learn, or for a gate to test on. Try again with more rows."
        raise InvalidInputError("too_few_outcomes", detail)
    held_out = np.zeros_like(is_new)
    held_out[new[len(new) - len(new) // _ONE_IN :]] = True
    counts = np.bincount(rows.labels[held_out], minlength=len(classifier.classes))
    if (others := counts.sum() - counts.max()) < _FEWEST_OF_OTHER_CLASSES:
        raise InvalidInputError(
            "too_few_outcomes",
            f"The gate tests on the newest fifth of the {len(new):,} labelled rows that are not yet learned. "
            f"It needs {_FEWEST_OF_OTHER_CLASSES} of those outside the commonest class, and has {others}. "
            "Try again when there are more rows of each class.",
        )
    is_copy = False if texts is None else (rows.labels < 0) & np.isin(texts, texts[held_out])
    return held_out, held_out | is_copy, counts
