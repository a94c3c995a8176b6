"""What a new version takes over from an earlier one, or lacks of it, that its callers may not expect."""

import base64
from collections.abc import Iterator, Sequence

import numpy as np

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inspection.sampling import sample
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import Decision, MinConfidenceRule, ThresholdRule, find_label
from oddsmith.db.catalog import Entry
from oddsmith.engine.arrays import Ints
from oddsmith.errors import InvalidInputError, Notice, TooLargeError, listed, quoted

NO_ROWS: Ints = np.empty(0, np.int64)

# The smallest hashes are a fair sample of the rows, and so many of them keep a model's summary small.
_MOST_HASHES = 1000
_ROWS_DRAWN = 200
_NOTABLE_SHARE = 0.1
_FIELD = "learned_rows"
# A hash that stands for rows of which nothing is known, and so is found in no dataset.
_UNKNOWN_ROWS: Ints = np.array([np.iinfo(np.int64).min])


def learned_rows(model: Entry) -> Ints:
    """Hashes of the rows that its updates, and those of its ancestors, taught it. Of many, a sample."""
    summary = model.summary
    if _FIELD in summary:
        return np.frombuffer(base64.b64decode(summary[_FIELD]), "<i8")
    # An update that was imported, or stored before hashes were, shows only in having no `fit`.
    may_be_update = summary["parent"] is not None or summary["dataset"] is None
    return _UNKNOWN_ROWS if may_be_update and set(summary["fit"].values()) == {None} else NO_ROWS


def after_update(parent: Entry, learned: Ints, forgotten: Ints) -> Ints:
    hashes = np.sort(np.concatenate([learned_rows(parent), learned]))
    # Forgetting a row once takes away one of its copies.
    forgotten = np.sort(forgotten)
    copy = np.arange(len(hashes)) - hashes.searchsorted(hashes)
    return hashes[copy >= forgotten.searchsorted(hashes, "right") - forgotten.searchsorted(hashes)][
        :_MOST_HASHES
    ]


def as_stored(hashes: Ints) -> dict[str, str]:
    """The field of a summary that `learned_rows` reads."""
    return {_FIELD: base64.b64encode(hashes.astype("<i8").tobytes()).decode()}


def inherited(decision: Decision | None) -> list[Notice]:
    """The other rules go by costs and probabilities, and suit any fit."""
    if not isinstance(decision, ThresholdRule | MinConfidenceRule):
        return []
    cut, does = ("threshold", "flag") if isinstance(decision, ThresholdRule) else ("confidence", "hand off")
    message = (
        f"This version took over a {cut} that was set for another fit, and may {does} a very different "
        'share of rows with it. Test it, and give a "decision" anew.'
    )
    return [Notice("decision_inherited", message)]


def losses(
    live: Entry, new_target: str, new_classes: Sequence[str], *, has_its_updates: bool
) -> Iterator[Notice]:
    target, version = live.summary["target"], f"{live.name}@{live.version}"
    if target != new_target:
        message = (
            f"Until now this name predicted {quoted(target)}, and this version predicts "
            f"{quoted(new_target)}. If its callers do not expect that, roll back."
        )
        yield Notice("target_changed", message)
        return
    if lost := [label for label in live.summary["classes"] if find_label(label, new_classes) is None]:
        message = (
            f"{version} predicts {listed(lost)}, and this version cannot. If its callers need that, roll "
            "back, or add rows of it."
        )
        yield Notice("classes_dropped", message, target)
    if not has_its_updates:
        message = (
            f"{version} learned rows through updates, and this version lacks them. To keep them, add them to "
            "the dataset, or send them again."
        )
        yield Notice("updates_dropped", message)


def losses_by_promoting(live: Entry, chosen: Entry) -> list[Notice]:
    """Beyond those that it was warned of when it was made, since the live version may have learned since."""
    told = {warning["code"] for warning in chosen.summary["warnings"]}
    # A later version was set against these updates then, and its dataset may hold them.
    has_its_updates = chosen.created_at > live.created_at or shares_updates(learned_rows(chosen), live)
    found = losses(live, chosen.summary["target"], chosen.summary["classes"], has_its_updates=has_its_updates)
    return [warning for warning in found if warning.code not in told]


def moves_the_flagged_share(before: Classifier, after: Classifier) -> bool:
    """Under a threshold, among rows drawn from the earlier model. One outlier can widen a class that much."""
    if not isinstance(after.recipe.decision, ThresholdRule):
        return False
    try:
        rows = sample(before, _ROWS_DRAWN, None, seed=0)
        labels = [[row["label"] for row in Predictor(each).predict(rows)[0]] for each in (before, after)]
    except (TooLargeError, InvalidInputError):  # its rows are too large to draw, or it has no features
        return False
    old, new = (each.count(after.positive_class) / _ROWS_DRAWN for each in labels)
    return abs(new - old) > _NOTABLE_SHARE


def holds_updates(rows: Ints, live: Entry) -> bool:
    """Whether these hashes include all of its `learned_rows`."""
    return bool(np.isin(learned_rows(live), rows).all())


def shares_updates(learned: Ints, live: Entry) -> bool:
    """Whether another version's `learned_rows` include its own, as far as their sample reaches."""
    own = learned_rows(live)
    return bool(np.isin(own if len(learned) < _MOST_HASHES else own[own <= learned[-1]], learned).all())
