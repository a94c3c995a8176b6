"""A loaded encoder: its tokenizer, its graph in ONNX Runtime, and the pooling of its tokens' vectors."""

import json
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.cores import usable_cores
from oddsmith.embedding.batching import Batcher, Tokens, Vectors
from oddsmith.embedding.extra import require_extra
from oddsmith.embedding.files import EncoderFiles, Pooling, not_an_encoder
from oddsmith.engine.arrays import Bools, divide_or_zero
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import quoted

CHARACTERS_A_TOKEN = 4
"""About, for estimates of work."""

# No token is so long, so the tokenizer need not see the rest of a longer text.
_LONGEST_TOKEN = 32
# A batch's matrices are too small to gain from more.
_MOST_THREADS_A_BATCH = 4
_ROUNDING = 1e-5
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_PADDED_LENGTHS = 3, 7, 9, 16, 19, 34
# Each takes one text's (tokens, dimensions) states.
_POOLINGS: dict[Pooling, Callable[[Vectors], Vectors]] = {
    "mean": lambda states: states.mean(axis=0, dtype=np.float64),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}


class Embeddings(NamedTuple):
    """(texts, dimensions) vectors of length 1, and whether each text was too long to be read whole."""

    vectors: Vectors
    is_cut: Bools


class SentenceEncoder:
    """Any number of threads may use one. `name` is only for messages."""

    def __init__(self, name: str, files: EncoderFiles, threads: int) -> None:
        require_extra()
        import onnxruntime
        import tokenizers

        settings = json.loads(files.settings)
        self.max_tokens: int = settings["max_tokens"]
        self._pooled = _POOLINGS[settings["pooling"]]
        self._truncations = [tokenizers.Truncation(self.max_tokens + more) for more in (0, 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(threads, _MOST_THREADS_A_BATCH)
        options.log_severity_level = 4  # its errors are raised as well, and its lines are not our log's JSON
        # An idle thread that spins takes the core from the next batch, and from the event loop.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(files.tokenizer.decode()).compile()
            self._session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
            self._inputs = {each.name: each.type for each in self._session.get_inputs()}
            outputs = [each.name for each in self._session.get_outputs()]
            self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
            self.dimensions, may_pad = self._probe(), self._ignores_padding()
        except MemoryError:
            raise
        except Exception as error:  # neither library has a base class of its own
            raise not_an_encoder(name, f"it failed on a trial text ({quoted(error, 300)})") from None
        self._batcher = Batcher(self._run, threads, may_pad=may_pad)

    def encode(self, texts: Sequence[str], progress: Progress = no_progress) -> Embeddings:
        tokenised = [self._tokenise(text) for text in texts]
        found = Embeddings(
            np.zeros((len(texts), self.dimensions), np.float32), np.array([cut for _, cut in tokenised], bool)
        )
        # A tokenizer that adds no marks of its own may leave nothing of a text.
        filled = np.flatnonzero([len(tokens) for tokens, _ in tokenised])
        done, total = 0, sum(len(tokens) for tokens, _ in tokenised)
        for places, vectors in self._batcher.map([tokenised[place][0] for place in filled]):
            found.vectors[filled[places]] = vectors
            done += len(places) * len(tokenised[filled[places[0]]][0])
            progress(done / total)
        return found

    def _tokenise(self, text: str) -> tuple[Tokens, bool]:
        """Its first tokens, and whether it has more. A "[SEP]" that it holds stays text."""
        start = text[: self.max_tokens * _LONGEST_TOKEN]
        encode = partial(self._tokenizer.encode, start, padding=None, encode_special_tokens=True)
        to_fit, to_one_more = self._truncations
        tokens = encode(truncation=to_one_more)
        if len(tokens) > self.max_tokens:
            return encode(truncation=to_fit).ids, True
        return tokens.ids, len(start) < len(text)

    def _run(self, texts: Sequence[Tokens]) -> Vectors:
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
            states = [self._pooled(own[:length]) for own, length in zip(states, lengths, strict=True)]
        pooled = np.array(states, np.float64)
        return divide_or_zero(pooled, np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32)

    def _probe(self) -> int:
        """Its dimensions. The longest text must fit, and a batch must not change a vector."""
        tokens, _ = self._tokenise("a text to try it on")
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
        """To the last bit, which depends on the graph and on the processor."""
        texts = [
            [1 + place % 3 for place in range(min(length, self.max_tokens))] for length in _PADDED_LENGTHS
        ]
        return np.array_equal(*self._together_and_alone(texts))

    def _together_and_alone(self, texts: Sequence[Tokens]) -> tuple[Vectors, Vectors]:
        return self._run(texts), np.vstack([self._run([text]) for text in texts])


_LOADED: dict[str, SentenceEncoder] = {}
_LOADING = threading.Lock()


def loaded_encoder(
    name: str, sha256: str, read: Callable[[], EncoderFiles], threads: int | None = None
) -> SentenceEncoder:
    """The one copy that this process has of these bytes. `read` is called only if it has none yet."""
    if sha256 not in _LOADED:
        with _LOADING:
            if sha256 not in _LOADED:
                _LOADED[sha256] = SentenceEncoder(name, read(), threads or usable_cores())
    return _LOADED[sha256]
