"""How fast an exported model scores in DuckDB and ONNX Runtime, beside `/score`, and how large it is."""

from collections.abc import Iterator

import duckdb
import onnxruntime
import pyarrow as pa

from benchmarks.data import TARGET
from benchmarks.harness import Bench, Result, require_agreement
from tests.classifier.engines import onnx_inputs

BATCH_ROWS = 10_000


def exports(bench: Bench) -> Iterator[Result]:
    for table in ("census", "credit") if bench.files.get("credit") else ("census",):
        yield from _exports_of(bench, table)


def _exports_of(bench: Bench, table: str) -> Iterator[Result]:
    """`auto`'s model of a table scores rows that are drawn from it."""
    frame, path = bench.frame(table), bench.folder / "to score.parquet"
    model = bench.post("/models", dataset=bench.api.upload(frame)["id"], target=TARGET)
    route, column = f"/models/{model['id']}", f"p_{model['classes'][0]}"
    rows = frame.drop(columns=TARGET).sample(bench.rows, replace=True, random_state=0, ignore_index=True)
    rows.to_parquet(path)
    dataset = bench.upload(path)["id"]
    served, scored = bench.timed(lambda: bench.post(f"{route}/score", dataset=dataset))
    first = bench.api.get(f"/datasets/{scored['id']}/rows", limit=1000)["items"]
    expected = sum(each[column] for each in first)

    query = bench.api.http.get(f"{route}/export?format=sql&dialect=duckdb&table=source").text
    with duckdb.connect() as database:
        database.register("given", pa.Table.from_pandas(rows)).execute("CREATE TABLE source AS FROM given")
        in_duckdb, _ = bench.timed(lambda: database.execute(f"CREATE OR REPLACE TABLE scored AS {query}"))
        found = database.sql("FROM scored LIMIT 1000").df()[column].sum()
    require_agreement("DuckDB's posteriors", found, expected, 1e-9)

    graph = bench.api.http.get(f"{route}/export?format=onnx").content
    session = onnxruntime.InferenceSession(graph)
    batches = [onnx_inputs(session, rows[at : at + BATCH_ROWS]) for at in range(0, len(rows), BATCH_ROWS)]
    in_onnx, outputs = bench.timed(lambda: [session.run(None, each) for each in batches])
    require_agreement("the graph's posteriors", outputs[0][1][:1000, 0].sum(), expected, 1e-9)

    for engine, seconds, size in (("DuckDB", in_duckdb, len(query)), ("ONNX Runtime", in_onnx, len(graph))):
        yield Result(
            f"Scoring {table} in {engine}, from an export of {size / 1000:.0f} kB",
            f"{len(rows) / seconds:,.0f} rows/s",
            f"{len(rows) / served:,.0f} rows/s (`/score`)",
            f"{served / seconds:.2f}x",
            "none",
            True,
        )
