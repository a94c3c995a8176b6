"""This module defines the requests and replies of the Open Inference Protocol."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StrictBool
from typing_extensions import TypeAliasType

from oddsmith.service.web.schemas import Reply, RequestSchema, omitted_if_none

Datatype = TypeAliasType(
    "Datatype",
    Literal[
        "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
        "FP16", "BF16", "FP32", "FP64", "BYTES",
    ],
)  # fmt: skip
ContentType = TypeAliasType("ContentType", Literal["np", "pd", "str", "datetime"])
Size = Annotated[int, Field(strict=True, ge=0, lt=2**31)]


class Parameters(RequestSchema):
    """The protocol allows any parameters, so one that is not known gets a warning and is not refused."""

    model_config = ConfigDict(extra="allow")

    content_type: ContentType | None = None
    """MLServer's clients send this hint. It changes nothing, since cells are read by the model's schema."""


class InferenceParameters(Parameters):
    binary_data_output: StrictBool = False
    """Give the outputs as binary tensors, after the JSON."""


class InputParameters(Parameters):
    binary_data_size: Size | None = None
    """This many of the bytes after the JSON are this tensor's. Give it in place of `data`."""


class OutputParameters(Parameters):
    binary_data: StrictBool | None = None
    """This overrides `binary_data_output` for one output."""


class InputTensor(RequestSchema):
    name: str
    """This names the feature's column."""
    shape: list[Size] = Field(min_length=1, max_length=2)
    """The shape is `[rows]` or `[rows, 1]`, and for vectors `[rows, dimensions]`.

    If every feature is a number, a lone tensor may be `[rows, features]`.
    """
    datatype: Datatype
    data: list[Any] | None = None
    """The elements come row by row, flat or nested. `null` and `NaN` are missing values."""
    parameters: InputParameters | None = None


class RequestedOutput(RequestSchema):
    name: Literal["predict", "predict_proba"]
    parameters: OutputParameters | None = None


class InferenceRequest(RequestSchema):
    inputs: list[InputTensor] = Field(min_length=1)
    outputs: list[RequestedOutput] | None = Field(default=None, max_length=2)
    """Name the outputs to give. By default the reply has both."""
    id: str | None = None
    """The reply repeats this id."""
    parameters: InferenceParameters | None = None
    model_name: str | None = None
    """KServe's client sends this name. It is ignored, since the path names the model."""


class TensorMetadata(Reply):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[str | float] | None = omitted_if_none()
    """The elements come flat, row by row. A binary tensor has none here."""
    parameters: InputParameters | None = omitted_if_none()


class ModelParameters(Reply):
    """The protocol allows no list as a parameter, so each list is a string of JSON."""

    model_id: str
    classes: str
    """This lists the classes in the order of the columns of `predict_proba`."""


class ResponseParameters(ModelParameters):
    warnings: str | None = omitted_if_none()
    """This lists the warnings. One that is about some of the rows has `rows`, which count from 0."""
    ids: str | None = omitted_if_none()
    """This lists each row's id, while the model is recorded."""


class InferenceResponse(Reply):
    model_name: str
    model_version: str | None = omitted_if_none()
    id: str | None = omitted_if_none()
    parameters: ResponseParameters
    outputs: list[OutputTensor]


class ModelMetadata(Reply):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: ModelParameters


class ServerMetadata(Reply):
    name: str
    version: str
    extensions: list[str]


class Liveness(Reply):
    live: bool


class Readiness(Reply):
    ready: bool


class ModelReadiness(Readiness):
    name: str


class InferenceError(Reply):
    error: str
    """The message says where the fault is, and what to do about it."""
