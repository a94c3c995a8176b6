"""A model as the protocol describes one."""

import orjson
import sqlalchemy as sa

from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.inference_protocol.schemas import ModelMetadata, ModelParameters, TensorMetadata
from oddsmith.service.models.served import Served
from oddsmith.tabular.column_types.registry import type_of

ANY_SIZE = -1


def describe(database: Database, model: Served) -> ModelMetadata:
    classifier = model.predictor.classifier
    columns = [classifier.columns[name] for name in classifier.used_columns]
    return ModelMetadata(
        name=model.name or model.id,
        versions=[] if model.name is None else _versions(database, model.name),
        platform="oddsmith",
        inputs=[
            TensorMetadata(
                name=column.name,
                datatype="FP64" if type_of(column).holds_floats else "BYTES",
                shape=[ANY_SIZE, *filter(None, [column.dimensions])],
            )
            for column in columns
        ],
        outputs=output_tensors(model, ANY_SIZE),
        parameters=ModelParameters(**model_parameters(model)),
    )


def output_tensors(model: Served, rows: int) -> list[TensorMetadata]:
    classes = len(model.predictor.classifier.classes)
    return [
        TensorMetadata(name="predict", datatype="BYTES", shape=[rows]),
        TensorMetadata(name="predict_proba", datatype="FP64", shape=[rows, classes]),
    ]


def model_parameters(model: Served) -> dict[str, str]:
    return {"model_id": model.id, "classes": orjson.dumps(model.predictor.classifier.classes).decode()}


def _versions(database: Database, name: str) -> list[str]:
    version = MODELS.table.c.version
    with database.read() as connection:
        found = connection.scalars(sa.select(version).where(MODELS.table.c.name == name).order_by(version))
        return [str(number) for number in found]
