"""This package is the Python client of Oddsmith. The names below are its whole public interface."""

from oddsmith_client._clients import AsyncClient, Client
from oddsmith_client._errors import OddsmithError, OddsmithWarning
from oddsmith_client._options import FileOptions, Recipe, UploadOptions
from oddsmith_client._replies import (
    Column,
    Dataset,
    DriftCheck,
    DriftPeriod,
    Evaluation,
    Event,
    Gate,
    Job,
    Metric,
    Model,
    Monitor,
    Notice,
    Prediction,
    Recording,
)

__all__ = [
    "AsyncClient",
    "Client",
    "Column",
    "Dataset",
    "DriftCheck",
    "DriftPeriod",
    "Evaluation",
    "Event",
    "FileOptions",
    "Gate",
    "Job",
    "Metric",
    "Model",
    "Monitor",
    "Notice",
    "OddsmithError",
    "OddsmithWarning",
    "Prediction",
    "Recipe",
    "Recording",
    "UploadOptions",
]
