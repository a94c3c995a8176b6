"""Guess from a column's name what it holds, such as ids, codes or dates of birth."""

import re

from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import CURRENCY

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_CODE_NAME = re.compile(
    r"(?P<before>.* )?(zip|postal|(zip|post|postal|pin|area)?code|plz|postleitzahl|postnummer|cep|fips|naics"
    r"|sic|mcc) ?[0-9]?"
)


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PEOPLES_NAMES = _word_set("name fullname firstname lastname surname username")
_CONTACT_WORDS = _word_set("email mail phone mobile telephone address ssn iban passport")
_ID_WORDS = _word_set("id uid uuid guid identifier rowid mrn")
# Ids and measurements both have names with these endings: "order number", "Reynolds number".
_ID_ENDINGS = _word_set("no nr nbr num number code # key serial")
_SUBJECTS = _word_set(
    "user username customer cust client patient member subject person participant student employee "
    "respondent household account speaker author donor visitor device owner subj usubj pat animal"
)
_RECORDS = _SUBJECTS | _word_set(
    "order record row invoice ticket case claim policy loan transaction serial receipt booking reference "
    "ref sample item product card phone primary"
)
_QUANTITIES = _word_set(
    "of total copy cell platelet particle colony egg read repeat reynolds mach rayleigh atomic mass wave "
    "octane follower followers view views word words"
)
_MEASURE_WORDS = _word_set("age year time timestamp epoch income price amount score")
_TIME_WORDS = _word_set("date datetime day month time timestamp ts epoch created")
_AMOUNT_WORDS = _word_set(
    "price cost fee amount charge charges plan payment total balance profit quantity qty percent pct "
    "n count freq frequency"
)
_BIRTH_WORDS = _word_set(
    "dob birth birthdate birthday dateofbirth born geburtsdatum geburtstag naissance nacimiento nascita "
    "nascimento geboortedatum"
)
_FUTURE_WORDS = _word_set("expected due estimated planned next")
# One of these words before "zip" or "code" shows that the column is a measurement, as in "income_by_zip".
_ABOUT_CODES = _word_set(
    "of by per in to from since for avg average mean median min max sum total count num share rate ratio "
    "age income price amount score distance dist population pop density size length days lines value"
)


def is_code_name(name: str) -> bool:
    """Say whether the name is like "zip" or "area_code", and unlike "lines_of_code" or "median_age_zip"."""
    found = _CODE_NAME.fullmatch(_WORD_BREAK.sub(" ", name).strip().lower())
    return found is not None and _ABOUT_CODES.isdisjoint((found["before"] or "").split())


def may_hold_codes(name: str) -> bool:
    """Say whether a column's name suggests ids or codes, as "user_id", "zip" and "invoice" do."""
    is_record = _words(name)[-1] in _RECORDS | {"sku", "stock"}
    return is_record or is_id_name(name) or may_be_id_name(name) or is_code_name(name)


def is_birth_name(name: str) -> bool:
    words = _words(name)
    return not _BIRTH_WORDS.isdisjoint(words) and _FUTURE_WORDS.isdisjoint(words)


def is_amount(column: Column) -> bool:
    """Say whether a column seems to hold prices or counts, among which 99 and 999 are ordinary."""
    return bool(re.fullmatch(CURRENCY, column.unit or "") or _AMOUNT_WORDS.intersection(_words(column.name)))


def is_time_name(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(_words(name))


def is_measurement(column: Column) -> bool:
    """Say whether a column's unit or its name, such as "age", shows that it measures something."""
    return bool(column.unit or _MEASURE_WORDS.intersection(_words(column.name)))


def is_id_name(name: str) -> bool:
    """Say whether a name, such as "user_id" or "order no", can only be that of an id."""
    *others, last = words = _words(name)
    if last in _ID_WORDS or name.lower() in ("index", "idx") or name.startswith("__index_level_"):
        return True
    if words[0] in _ID_WORDS:
        return not _MEASURE_WORDS.intersection(words)
    return last in _ID_ENDINGS and bool(others) and others[-1] in _RECORDS


def is_personal_name(name: str) -> bool:
    """Say whether a name, such as "email" or "full_name", is that of people's names or contact details."""
    words = _words(name)
    return "".join(words) in _PEOPLES_NAMES or not _CONTACT_WORDS.isdisjoint(words[-2:])


def is_subject_name(name: str) -> bool:
    """Say whether a name identifies a person or other subject that may have several rows.

    "patient", "CustomerNo" and "id_customer" do, and "customer_age" and "visits_per_patient" do not.
    """
    words = _words(name)
    if words[-1] == "mrn":  # An MRN is a medical record number.
        return True
    if words[-1] in _ID_WORDS | _ID_ENDINGS | {"name"}:
        return len(words) > 1 and words[-2] in _SUBJECTS
    if words[0] in _ID_WORDS:
        words = words[1:]
    return len(words) == 1 and words[0] in _SUBJECTS


def may_be_id_name(name: str) -> bool:
    """Say whether a name has a word, such as "id" or "number", that the names of ids often have."""
    words = _words(name)
    return (words[-1] in _ID_ENDINGS and _QUANTITIES.isdisjoint(words)) or not _ID_WORDS.isdisjoint(words)


def _words(name: str) -> list[str]:
    """Split a name into lower-case words, at least one. "userid" gives "user" and "id"."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#", name)] or [""]
    stem = words[-1].removesuffix("id")
    return [*words[:-1], stem, "id"] if stem != words[-1] and stem in _RECORDS else words
