"""Training and serving with a sentence encoder, beside the same encoder in ONNX Runtime alone."""

import json
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegressionCV

from benchmarks.data import TARGET
from benchmarks.harness import Bench, Result, at_most, speed_up
from benchmarks.serving import rate, rates
from oddsmith.cores import usable_cores
from oddsmith.embedding.files import EncoderFiles
from tests.embedding.encoders import REAL

_BATCH = 32
_SERVED_TEXTS = 600


class _BareEncoder:
    """With ONNX Runtime's defaults, in batches of texts of like lengths."""

    def __init__(self) -> None:
        files = EncoderFiles.fetch(REAL)
        import onnxruntime  # only now, since `fetch` has turned its telemetry off
        import tokenizers

        tokenizer = tokenizers.Tokenizer.from_str(files.tokenizer.decode())
        tokenizer.padding = tokenizers.Padding()
        self._tokenizer, self._session = tokenizer.compile(), onnxruntime.InferenceSession(files.graph)

    def batch(self, texts: Sequence[str]) -> np.ndarray:
        tokens = self._tokenizer.encode_batch(texts)
        ids, mask = (
            np.array([each.ids for each in tokens]),
            np.array([each.attention_mask for each in tokens]),
        )
        (states,) = self._session.run(
            None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        )
        sums = np.einsum("btd,bt->bd", states, mask.astype(np.float32))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        order = np.argsort([len(self._tokenizer.encode(text)) for text in texts])
        batches = (order[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return np.vstack([self.batch([texts[at] for at in each]) for each in batches])[np.argsort(order)]


def training_with_an_encoder(bench: Bench) -> Iterator[Result]:
    bench.restart(encoders=REAL)
    tickets, bare = bench.frame("tickets"), _BareEncoder()
    for work, frame in (
        ("ten an intent", tickets.groupby(TARGET).sample(10, random_state=0)),
        ("all", tickets),
    ):

        def ours(frame=frame, work=work) -> None:
            """The dataset is deleted, and with it the vectors."""
            dataset = bench.api.upload(frame)["id"]
            if "encoder" not in bench.post("/models", dataset=dataset, target=TARGET)["recipe"]:
                print(f"On {work}, auto did not keep the vectors.")
            bench.api.http.delete(f"/datasets/{dataset}").raise_for_status()

        def theirs(frame=frame) -> None:
            with warnings.catch_warnings(action="ignore"):
                LogisticRegressionCV().fit(bare.encode(list(frame.text)), frame[TARGET])

        (seconds, _), (peer, _) = bench.timed(ours, 2), bench.timed(theirs, 2)
        yield speed_up(f"`auto` with an encoder, {work}", seconds, peer, "`LogisticRegressionCV`", 1)
    bench.restart()


def learning_from_a_pool(bench: Bench) -> Iterator[Result]:
    """The whole table is encoded first, so the times leave its encoding out."""
    bench.restart(encoders=REAL)
    tickets = bench.frame("tickets")
    for examples in (3, 10):
        few = tickets.groupby(TARGET).sample(examples, random_state=0)
        datasets = (bench.api.upload(each)["id"] for each in (tickets.assign(**{TARGET: few[TARGET]}), few))
        trainings = [partial(bench.post, "/models", dataset=each, target=TARGET) for each in datasets]
        if trainings[0]()["recipe"].get("unlabelled") != "learn":
            print(f"On {examples} an intent, auto did not keep the unlabelled rows.")
        (seconds, _), (alone, _) = (bench.timed(train, 3) for train in trainings)
        yield at_most(
            f"`auto` with a pool, {examples} an intent", seconds, alone, "the labelled rows alone", 3
        )
    bench.restart()


def serving_with_an_encoder(bench: Bench) -> Iterator[Result]:
    """Each request has one text. The bare encoder takes them as they come, with no HTTP and no model."""
    bench.restart(encoders=REAL)
    tickets, bare = bench.frame("tickets"), _BareEncoder()
    dataset = bench.api.upload(tickets.groupby(TARGET).sample(10, random_state=0))["id"]
    bench.post("/models", name="router", dataset=dataset, target=TARGET, encoder=REAL)
    texts = list(tickets.text.sample(_SERVED_TEXTS, random_state=1))
    bodies = ",".join(f"[==[{json.dumps({'rows': [{'text': text}]})}]==]" for text in texts)
    script = bench.folder / "texts.lua"
    script.write_text(
        f"local bodies, sent = {{{bodies}}}, 0\n"
        "request = function() sent = sent + 1\n"
        'return wrk.format("POST", nil, nil, bodies[sent % #bodies + 1]) end'
    )
    url = str(bench.api.http.base_url.join("/models/router/predict"))

    def bare_rate(callers: int) -> float:
        with ThreadPoolExecutor(callers) as pool:
            start = time.perf_counter()
            list(pool.map(bare.batch, ([text] for text in texts)))
            return len(texts) / (time.perf_counter() - start)

    for clients in (1, 16):
        callers = {1, min(clients, usable_cores()), clients}
        rounds = [
            (rate(url, script, connections=clients), max(map(bare_rate, callers)))
            for _ in range(bench.repeats)
        ]
        ours, theirs = np.median(rounds, axis=0)
        result = rates(f"One-text predict, {clients} at a time", ours, theirs, "the bare encoder", 0.8)
        yield result if clients > 1 else replace(result, goal="", is_met=True)
    bench.restart()
