"""This module answers `GET /models/{ref}/export`, with JSON, an SQL query or an ONNX graph."""

from importlib.util import find_spec
from typing import Literal, Self

from fastapi import Response
from pydantic import Field, model_validator

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import export
from oddsmith.errors import ConflictError
from oddsmith.service.web.schemas import RequestSchema

SQL_TYPE, ONNX_TYPE = "text/plain", "application/octet-stream"
_LIBRARIES = {"sql": "sqlglot", "onnx": "onnx"}

Dialect = Literal[
    "postgres",
    "sqlite",
    "duckdb",
    "bigquery",
    "clickhouse",
    "databricks",
    "mysql",
    "redshift",
    "snowflake",
    "spark",
    "trino",
]


class ExportOptions(RequestSchema):
    format: Literal["json", "sql", "onnx"] = "json"
    """`json` is for `POST /models/import` and `oddsmith.load`. The others run without Oddsmith."""
    table: str | None = Field(default=None, max_length=1000)
    """The SQL query scores this table or view, such as `loans` or `analytics.loans`."""
    dialect: Dialect = "postgres"
    """The SQL query is in this dialect. Only the first three are tested."""

    @model_validator(mode="after")
    def _suits_the_format(self) -> Self:
        if self.format == "sql" and self.table is None:
            raise ValueError('format=sql needs the "table" to score. Name one')
        if self.format != "sql" and (self.table is not None or self.dialect != "postgres"):
            raise ValueError('"table" and "dialect" are for format=sql. Add that, or leave them out')
        return self


def export_reply(classifier: Classifier, options: ExportOptions) -> Response:
    if options.format == "json":
        return Response(export(classifier), media_type="application/json")
    if not find_spec(library := _LIBRARIES[options.format]):
        raise ConflictError(
            "missing_extra",
            f'This format needs {library}. Install Oddsmith with its extra, as in pip install ".[export]".',
        )
    # These two are imported only now, since their libraries may be absent.
    if options.format == "onnx":
        from oddsmith.classifier.portable.onnx_graph import to_onnx

        return Response(to_onnx(classifier), media_type=ONNX_TYPE)
    from oddsmith.classifier.portable.sql_query import to_sql

    assert options.table is not None
    query = to_sql(classifier, options.table, options.dialect)
    return Response(query, headers={"X-Content-Type-Options": "nosniff"}, media_type=SQL_TYPE)
