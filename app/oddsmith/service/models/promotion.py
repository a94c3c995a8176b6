"""`decide` says whether a version goes live. Every route that can change the live version calls it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from sqlalchemy import Connection

from oddsmith.classifier.inference.shares import ShareChange
from oddsmith.classifier.recipe.rules import MinConfidenceRule, ThresholdRule
from oddsmith.errors import DataWarning, listed, quoted
from oddsmith.service.db.catalog import MODELS, Entry
from oddsmith.service.models.history import Occasion, tell_verdict
from oddsmith.service.models.schemas import GateResult
from oddsmith.service.models.versions import NO_CORRECTIONS, Corrections, Version
from oddsmith.tabular.names import name_key

_LEARNED_NOTHING = "no_features", "no_signal"
_LEAST_SHARE_OF_ROWS = 0.1
# Handing off more rows flatters a model's accuracy, so a gate wants this share of the live version's
# coverage.
_LEAST_SHARE_OF_COVERAGE = 0.95
_NOTABLE_SHARE = 0.1
_LONG_LABEL = 8
# A fit has collapsed if it keeps under this share of the AUC above 0.5, and loses this much AUC. One mistyped
# number can cause that.
_LEAST_SHARE_OF_SKILL, _NOTABLE_AUC = 0.75, 0.05
_NUMBERS = re.compile(r"\d+")


@dataclass(frozen=True)
class GateEvidence:
    """GateEvidence holds the results of a gate that bear on promoting its model."""

    passed: bool
    expected_live: str | None
    """`expected_live` is the id of the version that was live when the request arrived."""
    beaten_model: str | None
    """This is the id of the model that the gate compared with, or None if passing proves no skill."""
    learned_test_rows: bool | None
    """`learned_test_rows` is None if the model's training rows are gone, so that nobody can tell."""
    checks_labels: bool
    is_under_its_own_rule: bool
    coverage: ShareChange | None
    """This has the shares of rows that the live and the tested version answer, or None if unchecked."""
    doubt: DataWarning | None = None
    """`doubt` says why test rows that no person chose may not show which model is better."""


@dataclass(frozen=True)
class PromotionEvidence:
    """PromotionEvidence holds the measurements on rows that `decide` needs beside the two summaries."""

    kept_corrections: Corrections = NO_CORRECTIONS
    """These are the earlier version's learned and forgotten rows that the new version also reflects."""
    inherits_rule: bool = False
    """`inherits_rule` is true if the new version was fitted anew, but has an earlier one's decision rule."""
    flagged: ShareChange | None = None
    """`flagged` has the shares of rows that the rule flagged or handed off, before and now, if known."""
    live_lacks_signal: bool = False
    aucs: tuple[float, float] | None = None
    """These are the earlier and the new version's AUCs on the same rows, if the new fit was in doubt."""
    gate: GateEvidence | None = None


class Verdict(NamedTuple):
    goes_live: bool
    warnings: list[DataWarning]
    """The `warnings` say how the new version differs from the live one."""
    obstacles: list[DataWarning]
    """The `obstacles` kept the new version from going live."""

    @property
    def held_back(self) -> list[str]:
        return list(dict.fromkeys(each.code for each in self.obstacles))

    def write_into(self, gate: GateResult) -> None:
        """Note in a gate's result whether its model was promoted, and if not, why."""
        gate.promoted, gate.held_back = self.goes_live, self.held_back or None
        gate.not_promoted = " ".join(each.message for each in self.obstacles) or None


class _Concern(NamedTuple):
    warning: DataWarning
    holds_back: bool = True


def decide(
    new: Version, live: Version | None, evidence: PromotionEvidence, promote: bool | None = None
) -> Verdict:
    """Decide whether `new` replaces `live`. A `promote` that is given is obeyed, whatever the warnings."""
    concerns = [] if live is None or live.id == new.id else list(_concerns(new, live, evidence))
    warnings = [each.warning for each in concerns if each.warning not in new.warnings]
    if promote is not None:
        return Verdict(promote, warnings, [])
    obstacles = [each.warning for each in concerns if each.holds_back]
    if evidence.gate is not None and live is not None:
        obstacles = _gate_obstacles(new, live, evidence.gate) or obstacles
    return Verdict(not obstacles, warnings, obstacles)


def promote_stored(
    connection: Connection,
    ref: str,
    evidence: PromotionEvidence,
    occasion: Occasion,
    promote: bool | None = None,
) -> tuple[Entry, Verdict]:
    """Make a stored version live if `decide` allows. Return only the warnings that the version lacks."""
    model = MODELS.find_for_update(connection, ref)
    assert model.name is not None
    assert model.version is not None
    chosen, live = Version(model), Version(MODELS.find(connection, model.name))
    verdict = decide(chosen, live, evidence, promote)
    tell_verdict(connection, chosen, live, verdict.goes_live, verdict.held_back, occasion)
    if verdict.goes_live:
        model = MODELS.promote(connection, model.name, model.version)
    new_warnings = [each for each in verdict.warnings if not chosen.warns(each.code)]
    return model, verdict._replace(warnings=new_warnings)


def _concerns(new: Version, live: Version, evidence: PromotionEvidence) -> Iterator[_Concern]:
    """Yield a warning for each way in which the new version differs, and whether that holds it back."""
    if name_key(new.target) != name_key(live.target):
        message = f"{live.reference} predicts {quoted(live.target)}, and this version {quoted(new.target)}."
        message += " Give a model of another target another name."
        yield _Concern(DataWarning("target_changed", message))
        return
    yield from _changed_classes(new, live)
    kept = new.corrections, new.kept_corrections, evidence.kept_corrections
    if not any(each.include(live.corrections) for each in kept):
        message = (
            f"{live.reference} learned or forgot rows through updates, and this version undoes that. To keep "
            'the corrections, make them in the dataset too, as "add" and "key" of a retraining do. If '
            'they are no longer wanted, send "promote": true.'
        )
        yield _Concern(DataWarning("updates_dropped", message))
    # A weak signal or few rows only suggest a worse model. Beating the live one in a gate overrules them.
    is_proven = evidence.gate is not None and evidence.gate.beaten_model == live.id
    if not (is_proven or evidence.live_lacks_signal or live.warns(*_LEARNED_NOTHING)):
        yield from (_Concern(each) for each in new.warnings if each.code in _LEARNED_NOTHING)
    if new.row_count < _LEAST_SHARE_OF_ROWS * live.row_count:
        message = (
            f"This version learned {new.row_count:,} rows, and {live.reference} learned {live.row_count:,}. "
            "If the dataset has only the new rows, append it to the old one."
        )
        yield _Concern(DataWarning("rows_dropped", message), holds_back=not is_proven)
    if evidence.aucs is not None:
        yield from _lost_skill(*evidence.aucs, live)
    known = set(map(name_key, live.columns))
    if needed := [name for name in new.columns if name_key(name) not in known]:
        message = f"This version uses {listed(needed)}, which {live.reference} does not."
        yield _Concern(DataWarning("new_feature", f"{message} Have its callers send that."), holds_back=False)
    if new.borrows_rule and new.decision != live.decision:
        message = (
            f'{live.reference} has another "decision", and this version was given none of its own. Give it '
            "one with an update, and promote that."
        )
        yield _Concern(DataWarning("decision_dropped", message))
    elif isinstance(new.decision, ThresholdRule | MinConfidenceRule):  # the other rules suit any fit
        yield from _inherited_rule(new.decision, evidence)


def _lost_skill(before: float, after: float, live: Version) -> Iterator[_Concern]:
    if after < before - _NOTABLE_AUC and after - 0.5 < _LEAST_SHARE_OF_SKILL * (before - 0.5):
        message = (
            f"This version has an AUC of {after:.2f} on rows where {live.reference} has {before:.2f}. One "
            "mistyped number can do that: look for one far outside its column's range, and correct its row."
        )
        yield _Concern(DataWarning("fit_collapsed", message))


def _changed_classes(new: Version, live: Version) -> Iterator[_Concern]:
    old, now = set(live.classes), set(new.classes)
    if lost := [label for label in live.classes if label not in now]:
        message = f"{live.reference} predicts {listed(lost)}, and this version cannot. Add rows of it."
        yield _Concern(DataWarning("classes_dropped", message, live.target))
    added = [label for label in new.classes if label not in old]
    by_key = {name_key(label): label for label in live.classes}
    for label in added:
        if (meant := _misspelt_class(label, by_key)) is not None:
            message = (
                f"The new class {quoted(label)} is spelt nearly like {quoted(meant)}, which {live.reference} "
                "predicts. If that is a slip, correct its rows, or every later training will learn them. "
                "If it is meant, promote this version with PUT /models/NAME/live."
            )
            yield _Concern(DataWarning("new_class", message, new.target))
            return
    if added:
        message = f"This version also predicts {listed(added)}, which {live.reference} does not."
        yield _Concern(DataWarning("new_class", message, new.target), holds_back=False)


def _misspelt_class(label: str, classes: Mapping[str, str]) -> str | None:
    """Return the class that a new label may misspell. `classes` has each class under its `name_key`.

    A label that continues a pattern is no typo, such as "tier_c" beside "tier_a" and "tier_b".
    """
    key = name_key(label)
    if key in classes:
        return classes[key]
    near = [each for each in classes if _is_typo(key, each)]
    if not near or (len(near) > 1 and _is_typo(*near[:2]) and len({len(key), *map(len, near)}) == 1):
        return None
    return classes[near[0]]


def _is_typo(first: str, second: str) -> bool:
    """Say whether two labels differ by one letter that is added, changed or moved, or by two if long.

    Labels that have other numbers are different, and so are "subscribe" and "unsubscribe".
    """
    longest = max(len(first), len(second))
    allowed = 0 if longest < 3 else 2 if longest >= _LONG_LABEL and first[:1] == second[:1] else 1
    if abs(len(first) - len(second)) > allowed or len(set(first) ^ set(second)) > 2 * allowed:
        return False
    if _NUMBERS.findall(first) != _NUMBERS.findall(second):
        return False
    blocks = SequenceMatcher(None, first, second).get_matching_blocks()
    return longest - sum(block.size for block in blocks) <= allowed


def _inherited_rule(
    rule: ThresholdRule | MinConfidenceRule, evidence: PromotionEvidence
) -> Iterator[_Concern]:
    """Warn that the threshold or minimum confidence was chosen for another model.

    Hold the version back if the share of rows affected changes harmfully, or is unknown.
    """
    flagged, is_threshold = evidence.flagged, isinstance(rule, ThresholdRule)
    cut, does = ("threshold", "flags") if is_threshold else ("confidence", "hands off")
    if flagged is None:
        effect, is_harmful = f"Nothing shows whether it still {does} about the same share of rows", True
    else:
        effect = (
            f"It {does} {flagged.after:.1%} of the rows with it, where that fit {does} {flagged.before:.1%}"
        )
        # More training rows make a model surer, so only a steep fall in the hand-offs is a harm.
        fall = flagged.before - flagged.after
        is_gain = not is_threshold and 0 < fall <= max(flagged.after, _NOTABLE_SHARE)
        is_harmful = flagged.is_twofold and not is_gain
    is_notable = flagged is not None and (is_harmful or abs(flagged.after - flagged.before) > _NOTABLE_SHARE)
    if evidence.inherits_rule or is_notable:
        message = (
            f"This version took over a {cut} that was set for another fit. {effect}. Test it, and give a "
            '"decision" anew.'
        )
        yield _Concern(DataWarning("decision_inherited", message), holds_back=is_harmful)


def _gate_obstacles(new: Version, live: Version, gate: GateEvidence) -> list[DataWarning]:
    """Return the first reason for which a gate's test does not justify a promotion, if there is one."""
    if not gate.passed:
        code, reason = "gate_failed", "It failed a check."
    elif live.id not in (gate.expected_live, new.id):
        code = "live_changed"
        reason = f"The live version changed meanwhile, to {live.reference}. Run the gate again."
    elif gate.learned_test_rows:
        code = "trained_on_this_data"
        reason = (
            "It learned some of the test rows, or near copies of them, so its results are too good. "
            "Test it on others."
        )
    elif gate.learned_test_rows is None:
        code = "training_rows_unknown"
        reason = (
            f"It {new.trained_on.why_absent}, so nothing shows whether it learned the test rows. If you know "
            "that it did not, promote it with PUT /models/NAME/live."
        )
    elif gate.checks_labels and not gate.is_under_its_own_rule:
        code = "gate_under_another_rule"
        reason = 'Its labels were checked under a "decision" that it does not serve under. Leave that out.'
    elif gate.coverage is not None and gate.coverage.is_below(_LEAST_SHARE_OF_COVERAGE):
        code = "coverage_dropped"
        reason = (
            f"It answers {gate.coverage.after:.1%} of the rows, and {live.reference} answers "
            f'{gate.coverage.before:.1%}. If that is intended, put "coverage" in the gate\'s "min".'
        )
    else:
        return [gate.doubt] if gate.doubt else []
    return [DataWarning(code, reason)]
