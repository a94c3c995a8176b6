"""One-row predictions under load from wrk, and the time that a small job takes."""

import http.client
import json
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from sklearn import datasets

from benchmarks.data import FOLD, TARGET
from benchmarks.fitting import LR, NB, read
from benchmarks.harness import Bench, Result, at_most, require_agreement, speed_up
from tests.service import eventually

SECONDS = 4
MESSAGE_LENGTH = 160
FLEXIBLE = {"algorithm": LR, "smooth": True, "interactions": "auto", "penalty": "learned"}


def predictions(bench: Bench) -> Iterator[Result]:
    table = bench.table("census")
    bench.table("articles")
    texts = read(bench.table("messages"))[0].text
    bench.post("/models", name="served", dataset="census", target=TARGET, algorithm=LR, exclude=[FOLD])
    bench.post("/models", name="curved", dataset="census", target=TARGET, exclude=[FOLD], **FLEXIBLE)
    bench.post("/models", name="spam", dataset="messages", target=TARGET, exclude=[FOLD])
    body = {"rows": read(table)[0][:1].to_dict("records")}
    script = _script(bench, body)
    message = texts[(texts.str.len() - MESSAGE_LENGTH).abs().idxmin()]
    text_script = _script(bench, {"rows": [{"text": message}]}, "text")
    url, curved_url, text_url = (_url(bench, name) for name in ("served", "curved", "spam"))
    with _peers(table) as peer:
        for route in ("onnx", "pipeline"):
            _require_same_posteriors(_send(url, json.dumps(body)), _send(f"{peer}/{route}", json.dumps(body)))
        loads = [(each, script) for each in (f"{peer}/parse", url, curved_url, f"{peer}/onnx")]
        loads += [(text_url, text_script), (f"{peer}/parse", text_script)]
        parsing, idle, curved, onnx, text, parsing_text = _in_turns(loads, 10 * bench.repeats)
        pipeline = rate(f"{peer}/pipeline", script)
    yield rates("One-row predict, census", idle, parsing, "a route that only parses", 0.7)
    yield rates("The same", idle, onnx, "ONNX Runtime", 1)
    yield rates("The same", idle, pipeline, "scikit-learn", 25)
    yield rates("The same with curves and pairs", curved, idle, "the linear model", 0.8)
    yield rates(
        f"`auto` on a message of {len(message)} characters",
        text,
        parsing_text,
        "a route that only parses",
        0.35,
    )

    endless = {
        "dataset": "articles",
        "target": TARGET,
        "algorithm": LR,
        "resampling": {"method": "kfold", "repeats": 50},
    }
    job = f"/jobs/{bench.api.http.post('/evaluations/cross-validation?wait=2', json=endless).json()['id']}"
    busy = rate(url, script)
    if bench.api.get(job)["status"] != "running":
        raise SystemExit("The long fit was not running.")
    bench.api.post(f"{job}/cancel")
    yield rates("The linear model while a long fit runs", busy, idle, "idle", 0.5)


def large_prediction(bench: Bench) -> Iterator[Result]:
    table = bench.table("census")
    bench.post("/models", name="served", dataset="census", target=TARGET, algorithm=LR, exclude=[FOLD])
    body = json.dumps({"rows": read(table)[0][:10_000].to_dict("records")})
    with _peers(table) as peer:
        (ours, reply), (theirs, their_reply) = (
            bench.timed(partial(_send, url, body), repeats=20)
            for url in (_url(bench, "served"), f"{peer}/pipeline")
        )
    _require_same_posteriors(reply, their_reply)
    yield speed_up("10,000 rows in one predict, census", ours, theirs, "scikit-learn", 1.2)


def recording(bench: Bench) -> Iterator[Result]:
    script = _script(bench, {"rows": read(bench.table("census"))[0][:1].to_dict("records")})
    for name in ("recorded", "unrecorded"):
        bench.post("/models", name=name, dataset="census", target=TARGET, algorithm=LR, exclude=[FOLD])
    bench.api.finish(bench.api.http.put("/models/recorded/recording", json={}))
    loads = [(_url(bench, name), script) for name in ("recorded", "unrecorded")]
    on, off = _in_turns(loads, 10 * bench.repeats, seconds=2)
    yield rates("One-row predict while recording, census", on, off, "not recording", 0.9)


def small_job(bench: Bench) -> Iterator[Result]:
    iris = datasets.load_iris(as_frame=True)
    recipe = {"name": "iris", "dataset": bench.api.upload(iris.frame)["id"], "target": "target"}
    address = bench.api.http.base_url
    # The standard library's client, since a heavier one would pad the predictions and flatter the ratio.
    with closing(http.client.HTTPConnection(address.host, address.port)) as connection:

        def milliseconds(path: str, body: object) -> float:
            start = time.perf_counter()
            connection.request("POST", path, json.dumps(body).encode())
            reply = connection.getresponse()
            if reply.status > 201 or not reply.read():
                raise SystemExit(f"{path} gave {reply.status}.")
            return 1000 * (time.perf_counter() - start)

        for algorithm, name in ((NB, "Naive Bayes"), (LR, "logistic regression")):
            training = statistics.median(
                milliseconds("/models", recipe | {"algorithm": algorithm}) for _ in range(30)
            )
            rows = {"rows": iris.data[:1].to_dict("records")}
            predicting = statistics.median(milliseconds("/models/iris/predict", rows) for _ in range(1000))
            yield at_most(f"Training {name} on iris", training, predicting, "one predict", 100, "ms")


def _in_turns(loads: list[tuple[str, Path]], rounds: int, seconds: int = 1) -> list[float]:
    """Return each load's median rate. They take many short turns, since the machine's speed wanders."""
    found = [[rate(*load, seconds=seconds) for load in loads] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*found, strict=True)]


def _url(bench: Bench, model: str) -> str:
    return str(bench.api.http.base_url.join(f"/models/{model}/predict"))


def _send(url: str, body: str) -> bytes:
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request("POST", address.path, body.encode())
        return connection.getresponse().read()


def _require_same_posteriors(*replies: bytes) -> None:
    ours, theirs = (min(json.loads(each)["predictions"][-1]["posteriors"].values()) for each in replies)
    require_agreement("a posterior", ours, theirs, 0.01)


def _script(bench: Bench, body: object, name: str = "post") -> Path:
    script = bench.folder / f"{name}.lua"
    lines = 'wrk.method = "POST"', 'wrk.headers["Content-Type"] = "application/json"'
    script.write_text("\n".join([*lines, f"wrk.body = [==[{json.dumps(body)}]==]"]))
    return script


def rates(work: str, ours: float, other: float, how: str, goal: float) -> Result:
    return Result(
        work,
        f"{ours:,.0f}/s",
        f"{other:,.0f}/s ({how})",
        f"{ours / other:.2f}x",
        f"{goal:g}x",
        ours / other >= goal,
    )


def rate(url: str, script: Path, seconds: int = SECONDS, connections: int = 16) -> float:
    if shutil.which("wrk") is None:
        raise SystemExit("Serving is measured with wrk. Install it, as with `apt-get install wrk`.")
    command = [
        "wrk",
        "--threads=1",
        f"--connections={connections}",
        f"--duration={seconds}s",
        "--timeout=30s",
        f"--script={script}",
        url,
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"Some requests failed:\n{report}")
    return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


@contextmanager
def _peers(table: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening() -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with subprocess.Popen([sys.executable, "-m", "benchmarks.peers", table, str(port)]) as process:
        try:
            eventually(is_listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
