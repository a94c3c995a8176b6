"""Load a sentence encoder and run it: tokenise a text, run the ONNX graph, and pool the tokens' vectors."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith.cores import usable_cores
from oddsmith.embedding.batching import TextBatcher, TokenIds, Vectors
from oddsmith.embedding.files import POOLED_OUTPUT, EncoderFiles, not_an_encoder, require_extra
from oddsmith.embedding.modules import Pooler, unit_length
from oddsmith.engine.arrays import Bools
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import quoted

CHARACTERS_A_TOKEN = 4
"""A token has about this many characters, which serves to estimate work."""

# A batch's matrices are too small to gain from more threads.
_MOST_THREADS_A_BATCH = 4
_ROUNDING = 1e-5
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_PADDED_LENGTHS = 3, 7, 9, 16, 19, 34
_LOADING = threading.Lock()

# A text is cut to this many characters for each token allowed, so that a long one is quick to tokenise.
_LONGEST_TOKEN = 32
# SentencePiece writes this token for the space before an unknown word.
_SPACE = "▁"


class Embeddings(NamedTuple):
    """Embeddings holds (texts, dimensions) unit vectors, and marks the texts that were cut or unknown.

    A text is unknown if the encoder knows none of its tokens.
    """

    vectors: Vectors
    is_cut: Bools
    is_unknown: Bools


class SentenceEncoder:
    """A SentenceEncoder turns texts into vectors, and is thread-safe. `name` is only for messages."""

    def __init__(self, name: str, files: EncoderFiles, threads: int) -> None:
        require_extra()
        import onnxruntime

        settings = json.loads(files.settings)
        self.max_tokens: int = settings["max_tokens"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(threads, _MOST_THREADS_A_BATCH)
        # ONNX Runtime's log is off: its errors are raised anyway, and its lines are not JSON like ours.
        options.log_severity_level = 4
        # An idle thread that spins takes the core from the next batch, and from the event loop.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokeniser = _Tokeniser(files.tokenizer, settings)
            self._pooler = Pooler(settings, self._tokeniser.skipped_tokens)
            self._session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
            self._inputs = {each.name: each.type for each in self._session.get_inputs()}
            outputs = [each.name for each in self._session.get_outputs()]
            self._output = POOLED_OUTPUT if POOLED_OUTPUT in outputs else outputs[0]
            self.dimensions, may_pad = self._probe(), self._ignores_padding()
        except MemoryError:
            raise
        except Exception as error:  # Neither library has a base class for its errors.
            raise not_an_encoder(name, f"it failed on a trial text ({quoted(error, 300)})") from None
        self._batcher = TextBatcher(self._run, threads, may_pad=may_pad)

    def encode(self, texts: Sequence[str], progress: Progress = no_progress) -> Embeddings:
        tokenised = [self._tokeniser.tokenise(text) for text in texts]
        found = Embeddings(
            np.zeros((len(texts), self.dimensions), np.float32),
            np.array([each.is_cut for each in tokenised], bool),
            np.array([each.is_unknown for each in tokenised], bool),
        )
        # A tokenizer that adds no special tokens may leave nothing of a text.
        filled = np.flatnonzero([len(each.tokens) for each in tokenised])
        done, total = 0, sum(len(each.tokens) for each in tokenised)
        for places, vectors in self._batcher.map([tokenised[place].tokens for place in filled]):
            found.vectors[filled[places]] = vectors
            done += len(places) * len(tokenised[filled[places[0]]].tokens)
            progress(done / total)
        return found

    def is_unknown(self, text: str) -> bool:
        """Say whether the encoder knows no token of a text, without running its graph."""
        return self._tokeniser.tokenise(text).is_unknown

    def _run(self, texts: Sequence[TokenIds]) -> Vectors:
        lengths = np.array([len(text) for text in texts])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(is_token.shape, np.int64)
        ids[is_token] = np.concatenate(texts)
        known = {
            "input_ids": ids,
            "attention_mask": is_token,
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        inputs = {
            name: known[name].astype(_INTEGERS[kind]) for name, kind in self._inputs.items() if name in known
        }
        (states,) = self._session.run([self._output], inputs)
        if states.ndim == 3:
            states = [own[:length] for own, length in zip(states, lengths, strict=True)]
        return unit_length(np.array([self._pooler.vector(own) for own in states])).astype(np.float32)

    def _probe(self) -> int:
        """Check that the longest text fits and that batching changes no vector. Return the dimensions."""
        tokens = self._tokeniser.tokenise("a text to try it on").tokens
        together, alone = self._together_and_alone([tokens, list(range(len(tokens)))])
        longest = self._run([(tokens * self.max_tokens)[: self.max_tokens]])
        if together.ndim != 2 or together.shape[1] != longest.shape[1] or not np.isfinite(longest).all():
            raise ValueError("its output is not a vector for each text or token")
        if np.abs(together - alone).max() > _ROUNDING:
            raise ValueError(
                "a text's vector depends on the others in its batch, as when a graph is quantised"
            )
        return int(together.shape[1])

    def _ignores_padding(self) -> bool:
        """Say whether padding changes no bit of a vector, which depends on the graph and on the processor."""
        texts = [
            [1 + place % 3 for place in range(min(length, self.max_tokens))] for length in _PADDED_LENGTHS
        ]
        return np.array_equal(*self._together_and_alone(texts))

    def _together_and_alone(self, texts: Sequence[TokenIds]) -> tuple[Vectors, Vectors]:
        return self._run(texts), np.vstack([self._run([text]) for text in texts])


_LOADED: dict[str, SentenceEncoder] = {}


def loaded_encoder(
    name: str, sha256: str, read: Callable[[], EncoderFiles], threads: int | None = None
) -> SentenceEncoder:
    """Return this process's one copy of an encoder. `read` is called only if it is not loaded yet."""
    if sha256 not in _LOADED:
        with _LOADING:
            if sha256 not in _LOADED:
                _LOADED[sha256] = SentenceEncoder(name, read(), threads or usable_cores())
    return _LOADED[sha256]


class _Tokenised(NamedTuple):
    """A _Tokenised holds a text's tokens, whether the text was cut, and whether every token is unknown."""

    tokens: TokenIds
    is_cut: bool
    is_unknown: bool


class _Tokeniser:
    """A _Tokeniser turns a text into token ids. It reads a special token such as "[SEP]" as plain text."""

    def __init__(self, tokenizer: bytes, settings: Mapping[str, Any]) -> None:
        import tokenizers

        compiled = tokenizers.Tokenizer.from_str(tokenizer.decode()).compile()
        self._encode = partial(compiled.encode, padding=None, encode_special_tokens=True)
        self._max_tokens, self._lowers = settings["max_tokens"], settings.get("lower_case", False)
        self._to_fit, self._to_one_more = (tokenizers.Truncation(self._max_tokens + more) for more in (0, 1))
        self._prefix = self._cased(settings.get("prefix", ""))

        model, special = json.loads(tokenizer)["model"], self._encode("", truncation=None).ids
        blanks = (compiled.token_to_id(each) for each in (model.get("unk_token") or _SPACE, _SPACE))
        self._meaningless = {*special, *blanks, model.get("unk_id")}

        prefixed = self._encode(self._prefix, truncation=None).ids
        if self._prefix and len(prefixed) >= self._max_tokens:
            raise ValueError(f"its prefix leaves none of its {self._max_tokens} tokens for the text")
        if prefixed != compiled.encode(self._prefix, padding=None, truncation=None).ids:
            raise ValueError("its prefix holds a special token")
        ends_in_special = bool(special) and prefixed[-1] == special[-1]
        self.skipped_tokens: int = len(prefixed) - ends_in_special if settings.get("skips_prefix") else 0
        """The pooling leaves out this many of a text's first tokens, which are those of the prefix."""

    def tokenise(self, text: str) -> _Tokenised:
        longest = self._max_tokens * _LONGEST_TOKEN
        start = self._cased(text[:longest])
        tokens = self._encode(self._prefix + start, truncation=self._to_one_more).ids
        if is_cut := len(tokens) > self._max_tokens:
            tokens = self._encode(self._prefix + start, truncation=self._to_fit).ids
        own = self._encode(start, truncation=self._to_fit).ids if self._prefix else tokens
        return _Tokenised(tokens, is_cut or len(text) > longest, self._meaningless.issuperset(own))

    def _cased(self, text: str) -> str:
        return text.lower() if self._lowers else text
