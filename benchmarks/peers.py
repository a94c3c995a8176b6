"""What serving is measured against, all behind FastAPI: parsing alone, ONNX Runtime, and scikit-learn.

python -m benchmarks.peers PARQUET PORT
"""

import sys

import numpy as np
import onnxruntime
import orjson
import pandas as pd
import uvicorn
from fastapi import FastAPI, Request, Response
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.fitting import read


def create_app(table: str) -> FastAPI:
    app, (frame, labels, _) = FastAPI(), read(table)
    numbers, others = list(frame.select_dtypes("number")), list(frame.select_dtypes(exclude="number"))
    encoder = make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), others)
    )
    pipeline = make_pipeline(encoder, LogisticRegression(solver="newton-cholesky")).fit(frame, labels)
    session = _as_onnx(pipeline, numbers, others)
    # The converter renames a column such as "hours-per-week".
    inputs = [
        (each.name, name, np.float32 if name in numbers else object)
        for each, name in zip(session.get_inputs(), numbers + others, strict=True)
    ]

    @app.post("/parse")
    async def parse(request: Request) -> Response:
        orjson.loads(await request.body())
        return Response(b"{}", media_type="application/json")

    @app.post("/onnx")
    async def by_onnx_runtime(request: Request) -> Response:
        rows = orjson.loads(await request.body())["rows"]
        feed = {own: np.array([[row[name]] for row in rows], kind) for own, name, kind in inputs}
        return _reply(session.run(None, feed)[1])

    @app.post("/pipeline")
    async def by_scikit_learn(request: Request) -> Response:
        return _reply(pipeline.predict_proba(pd.DataFrame(orjson.loads(await request.body())["rows"])))

    return app


def _as_onnx(pipeline: Pipeline, numbers: list[str], others: list[str]) -> onnxruntime.InferenceSession:
    types = [(name, FloatTensorType([None, 1])) for name in numbers]
    types += [(name, StringTensorType([None, 1])) for name in others]
    model = to_onnx(pipeline, initial_types=types, options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _reply(posteriors: np.ndarray) -> Response:
    """In the shape of ours, for two classes."""
    predictions = [
        {"label": "1" if second > first else "0", "posteriors": {"0": first, "1": second}}
        for first, second in posteriors.tolist()
    ]
    return Response(orjson.dumps({"predictions": predictions}), media_type="application/json")


if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[1]), port=int(sys.argv[2]), access_log=False, log_level="warning")
