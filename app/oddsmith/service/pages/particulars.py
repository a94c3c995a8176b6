"""This module says in words how a job, an evaluation or a version was made, so that a list tells them apart.

The fields are those of a request or of a stored summary, as JSON.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import orjson

from oddsmith.drawing.wording import shortened, titled

Fields: TypeAlias = Mapping[str, Any]

_MOST_ITEMS = _MOST_DIFFERENCES = 3
_MOST_OPTIONS = 5
_IN_THE_TITLE = ("target",)
# A field's phrase has its value in place of {}. The fields that tell most come first.
_PHRASES = {
    "trained_on": "trained on the dataset {}",
    "features": "with {}",
    "lacks": "without {}",
    "exclude": "without {}",
    "resampling": "{}",
    "by": "segments by {}",
    "encoder": "encoder {}",
    "alpha": "alpha {}",
    "l2": "l2 {}",
    "l1": "l1 {}",
    "penalty": "{} penalty",
    "smooth": "splines of {}",
    "interactions": "interactions of {}",
    "families": "{}",
    "calibration": "calibration {}",
    "group_column": "grouped by {}",
    "weight_column": "weighted by {}",
    "time_column": "dated by {}",
    "half_life": "half-life {} rows",
    "duplicates": "copies {}",
    "period": "by {}",
    "reference": "against {}",
}
_RESAMPLING = {
    "kfold": "{folds} folds",
    "forward": "{folds} folds forward in time",
    "column": "folds of {column}",
}
_USUAL_SPLITS = (("seed", 0), ("stratify", True), ("repeats", 1))
_RULES = {
    "max_posterior": "the likeliest class",
    "max_likelihood": "no priors",
}


def in_words(settings: Fields) -> str:
    """Put all the settings into words, as in "Naive Bayes, 5 folds, alpha 3"."""
    return ", ".join(filter(None, (_phrase(field, settings[field]) for field in _in_order([settings]))))


def value_in_words(value: Any) -> str:
    """Put one field's value into words."""
    return _rule(value) if isinstance(value, dict) and "rule" in value else _value(value)


def differences(items: Sequence[Fields], titles: Sequence[Hashable]) -> list[str]:
    """Say how each item differs from the others that have its title.

    The first few fields that differ are given, and further ones only while two items still read alike.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for at, title in enumerate(titles):
        groups[title].append(at)
    said: list[list[str]] = [[] for _ in items]
    for group in groups.values():
        shown = 0
        for field in _in_order(items[at] for at in group):
            values = [items[at].get(field) for at in group]
            if all(value == values[0] for value in values):
                continue
            phrases = _differing(field, values)
            so_far = [tuple(said[at]) for at in group]
            if shown < _MOST_DIFFERENCES or len(set(zip(so_far, phrases, strict=True))) > len(set(so_far)):
                shown += 1
                for at, phrase in zip(group, phrases, strict=True):
                    said[at] += [phrase] if phrase and phrase not in said[at] else []
    return [", ".join(own) for own in said]


def _in_order(items: Iterable[Fields]) -> list[str]:
    fields = {field: None for each in items for field in each if field not in _IN_THE_TITLE}
    return [field for field in {"algorithm": None, **_PHRASES, **fields} if field in fields]


def _differing(field: str, values: Sequence[Any]) -> list[str]:
    """Put each value into words, without the columns that all the lists or mappings among them share."""
    if field == "families" and all(values):
        shared = {
            name for name, family in values[0].items() if all(v.get(name, family) == family for v in values)
        }
        common = set.intersection(*map(set, values)) - shared
        values = [{name: own[name] for name in own if name in common} for own in values]
    elif all(isinstance(each, list) for each in values):
        keyed = [{orjson.dumps(item): item for item in each} for each in values]
        everywhere = set.intersection(*map(set, keyed))
        if field == "features":
            anywhere = {key: name for own in keyed for key, name in own.items()}
            return [_phrase("lacks", [anywhere[key] for key in anywhere if key not in own]) for own in keyed]
        values = [[own[key] for key in own if key not in everywhere] for own in keyed]
    return [_phrase(field, value) for value in values]


def _phrase(field: str, value: Any) -> str:
    name = field.replace("_", " ")
    match field, value:
        case "traffic" | "gate", dict():
            return _with_details("on the traffic" if field == "traffic" else "behind a gate", value)
        case _, None | []:
            return ""
        case "algorithm", _:
            return titled(value)
        case "decision", _:
            return _rule(value)
        case "resampling", {"method": method, **rest}:
            named = _RESAMPLING.get(method, "")
            own = named.format_map({"folds": 5 if method == "forward" else 10} | rest)
            more = {key: each for key, each in rest.items() if f"{{{key}}}" not in named}
            more = {key: each for key, each in more.items() if (key, each) not in _USUAL_SPLITS}
            return _with_details(own or titled(method).lower(), more)
        case "promote", _:
            return "to go live at once" if value else "not to go live"
        case "ordered", True:
            return "in time order"
        case "smooth", True:
            return "splines of every number"
        case _, bool():
            return name if value else f"no {name}"
    return _PHRASES.get(field, f"{name} {{}}").format(written) if (written := _value(value)) else ""


def _with_details(words: str, details: Mapping[Any, Any]) -> str:
    return f"{words} ({written})" if (written := _value(dict(details))) else words


def _rule(decision: Fields) -> str:
    match decision:
        case {"rule": "min_confidence", "confidence": confidence}:
            return f"hands off below {confidence:.6g}"
        case {"rule": "min_loss", "loss": loss}:
            costs = [*(cost for own in loss.values() for cost in own.values()), decision.get("default_loss")]
            written = _value([cost for cost in dict.fromkeys(costs) if cost is not None])
            return f"with costs {written}{' and a hand-off' if decision.get('actions') else ''}"
        case {"threshold": float(cut)}:
            return f"threshold {cut:.6g}"
        case {"log_odds": float(cut)}:
            return f"log-odds {cut:.6g}"
    return _RULES.get(decision.get("rule", ""), "")


def _value(value: Any) -> str:
    match value:
        case {"family": family, **options}:
            return _with_details(f"as {family}", options)
        case dict():
            given = ((key, each) for key, each in value.items() if each is not None)
            return _few([f"{shortened(key, 30)} {_value(each)}" for key, each in given], ", ", _MOST_OPTIONS)
        case [list(), *_]:
            return _few([" \N{MULTIPLICATION SIGN} ".join(map(_value, pair)) for pair in value], " and ")
        case list():
            return _few([_value(each) for each in value], " and ")
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.6g}"
    return shortened(value, 40)


def _few(items: Sequence[str], separator: str, most: int = _MOST_ITEMS) -> str:
    rest = len(items) - most
    return separator.join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")
