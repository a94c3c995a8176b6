"""What serving is measured against: an empty FastAPI route, and a scikit-learn pipeline behind one.

python -m benchmarks.peers PARQUET PORT
"""

import sys
from typing import Any

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.fitting import read, scaled_and_one_hot


class Rows(BaseModel):
    rows: list[dict[str, Any]]


def create_app(table: str) -> FastAPI:
    app = FastAPI()
    pipeline = make_pipeline(scaled_and_one_hot(), LogisticRegression(solver="newton-cholesky"))
    pipeline.fit(*read(table)[:2])

    @app.post("/empty")
    async def empty(body: Rows) -> dict[str, Any]:
        return {}

    @app.post("/pipeline")
    async def predict(body: Rows) -> dict[str, Any]:
        return {"posteriors": pipeline.predict_proba(pd.DataFrame(body.rows)).tolist()}

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[1]), port=int(sys.argv[2]), access_log=False, log_level="warning")
