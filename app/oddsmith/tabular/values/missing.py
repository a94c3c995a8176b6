"""List the spellings and the sentinel numbers, such as -999, that stand for a missing value."""

from oddsmith.tabular.schema import normalise

INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
# Spreadsheets write these errors in English, German, French, Spanish, Italian, Portuguese and Dutch.
ERROR_CELLS = frozenset(
    {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!", "#error"}
    | {"#wert!", "#bezug!", "#zahl!", "#nv", "#valeur!", "#nom?", "#nombre!", "#¡div/0!", "#¡valor!"}
    | {"#¡ref!", "#¡num!", "#¿nombre?", "#n/d", "#valore!", "#rif!", "#nome?", "#valor!", "#núm!"}
    | {"#deel/0!", "#waarde!", "#verw!", "#naam?", "#getal!", "#n/b", "err:502"}
    | {"#" * width for width in range(3, 21)}
)
# An "NA value" is a normalised spelling that means a missing value among numbers or dates.
NA_VALUES = (
    ERROR_CELLS
    | INFINITIES
    | {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none"}
    | {"nil", "missing", "undefined", "\\n", "?", ".", "..", "...", "-", "--", "---", "\u2013", "\u2014"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)

NEGATIVE_SENTINELS = frozenset({-999.0, -9999.0, -99999.0})
"""A negative sentinel means a missing value in any column that has no other negative numbers."""

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_HIGH = {*_NINES, *(nines - 1 for nines in _NINES[1:]), 999.9, 9999.9, 999.99, 9999.99}
_LOW = {-9.0, -99.9, -99.99, -999.25, -88.0, -888.0, -8888.0, -777.0, -7777.0, -200.0, -32768.0}
SENTINELS = frozenset(_HIGH | _LOW | {-high for high in _HIGH})
"""A sentinel means a missing value only where it lies far from the rest of its column."""

# An NA level is missing even among levels, where "None", "-" and "missing" are as often real answers.
_NA_LEVELS = frozenset(
    {"na", "n/a", "n.a.", "#na", "#n/a", "<na>", "nan", "nat", "null", "(null)", "\\n", "undefined", "?", "."}
    | {f"{number:.{digits}f}" for number in NEGATIVE_SENTINELS for digits in (0, 1)}
    | {error for error in ERROR_CELLS if error.strip("#")}
)
_LONGEST_NA_LEVEL = max(map(len, _NA_LEVELS))
_UNKNOWN = frozenset(
    {"unknown", "unk", "not known", "don't know", "dont know", "do not know", "dk", "tbd", "tba", "tbc"}
    | {"pending", "refused", "declined", "withheld", "undisclosed", "unspecified", "unavailable", "blank"}
    | {"not available", "not applicable", "not given", "not provided", "not recorded", "not reported"}
    | {"not specified", "not stated", "no data", "no answer", "(blank)", "empty", "n/d", "n.d.", "nd", "??"}
    | {"???", "unbekannt", "k.a.", "inconnu", "desconocido", "sconosciuto", "desconhecido", "onbekend"}
)


def is_na_level(text: str) -> bool:
    """Say whether a cell, such as "NA" or "null", means a missing value even in a column of words."""
    is_word = text in ("Na", "Nan", "Nat")  # "Na" is sodium, and the others are people's names.
    return len(text) <= _LONGEST_NA_LEVEL and not is_word and normalise(text) in _NA_LEVELS


def says_unknown(text: str) -> bool:
    """Say whether a cell among numbers or dates plainly means that there is no value."""
    key = normalise(text)
    return key in _UNKNOWN or key in NA_VALUES
