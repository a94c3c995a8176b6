"""The apostrophe that keeps a spreadsheet from running a CSV's text as a formula."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Text that has such an apostrophe already gets another, so that taking one off always gives it back.
_FORMULA = r"^'*([\t\r\n]|[\s\p{Z}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def escaped(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run."""
    return pc.if_else(_would_run(texts), pc.binary_join_element_wise("'", texts, ""), texts)


def unescaped(texts: pa.Array) -> pa.Array:
    """Undo `escaped`. If that changes nothing, the result is the very array that was given."""
    # Most columns hold no apostrophe at all, which their bytes show at once.
    if not (np.frombuffer(texts.buffers()[2] or b"", np.uint8) == ord("'")).any():
        return texts
    if not (has_one := pc.starts_with(texts, "'")).true_count:
        return texts
    rest = pc.utf8_slice_codeunits(texts, 1)
    was_escaped = pc.and_(has_one, _would_run(rest))
    return pc.if_else(was_escaped, rest, texts) if was_escaped.true_count else texts


def _would_run(texts: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER)
    )
