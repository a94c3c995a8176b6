"""Turns a text into the tokens that an encoder reads."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from oddsmith.embedding.batching import Tokens

# No token is so long, so the tokenizer need not see the rest of a longer text.
_LONGEST_TOKEN = 32
# SentencePiece writes this token for the space before an unknown word.
_SPACE = "▁"


class Tokenised(NamedTuple):
    """A text's first tokens, whether it has more, and whether the encoder knows none of them."""

    tokens: Tokens
    is_cut: bool
    is_unknown: bool


class Tokeniser:
    """Applies an encoder's tokenizer.json and its settings. A "[SEP]" that a text holds stays text."""

    def __init__(self, tokenizer: bytes, settings: Mapping[str, Any]) -> None:
        import tokenizers

        compiled = tokenizers.Tokenizer.from_str(tokenizer.decode()).compile()
        self._encode = partial(compiled.encode, padding=None, encode_special_tokens=True)
        self._max_tokens, self._lowers = settings["max_tokens"], settings.get("lower_case", False)
        self._to_fit, self._to_one_more = (tokenizers.Truncation(self._max_tokens + more) for more in (0, 1))
        self._prefix = self._cased(settings.get("prefix", ""))

        model, marks = json.loads(tokenizer)["model"], self._encode("", truncation=None).ids
        blanks = (compiled.token_to_id(each) for each in (model.get("unk_token") or _SPACE, _SPACE))
        self._meaningless = {*marks, *blanks, model.get("unk_id")}

        prefixed = self._encode(self._prefix, truncation=None).ids
        if self._prefix and len(prefixed) >= self._max_tokens:
            raise ValueError(f"its prefix leaves none of its {self._max_tokens} tokens for the text")
        if prefixed != compiled.encode(self._prefix, padding=None, truncation=None).ids:
            raise ValueError("its prefix holds a special token")
        ends_in_mark = bool(marks) and prefixed[-1] == marks[-1]
        self.skipped_tokens: int = len(prefixed) - ends_in_mark if settings.get("skips_prefix") else 0
        """How many of a text's first tokens the pooling leaves out, as those of the prefix."""

    def tokenise(self, text: str) -> Tokenised:
        longest = self._max_tokens * _LONGEST_TOKEN
        start = self._cased(text[:longest])
        tokens = self._encode(self._prefix + start, truncation=self._to_one_more).ids
        if is_cut := len(tokens) > self._max_tokens:
            tokens = self._encode(self._prefix + start, truncation=self._to_fit).ids
        own = self._encode(start, truncation=self._to_fit).ids if self._prefix else tokens
        return Tokenised(tokens, is_cut or len(text) > longest, self._meaningless.issuperset(own))

    def _cased(self, text: str) -> str:
        return text.lower() if self._lowers else text
