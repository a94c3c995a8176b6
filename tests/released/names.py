"""Lists the names that users type outside HTTP, which `record.py` saves at a release."""

import inspect
from dataclasses import is_dataclass
from typing import is_typeddict

import typer

import oddsmith
import oddsmith_client
from oddsmith import cli
from oddsmith.classifier.local import LoadedModel
from oddsmith.service.settings import Settings


def public_names():
    """Return the commands, flags and settings, and the Python names with their parameters."""
    names = {f"{Settings.model_config['env_prefix']}{field}".upper() for field in Settings.model_fields}
    for name, command in typer.main.get_command(cli.app).commands.items():
        names |= {f"oddsmith {name} {flag}" for parameter in command.params for flag in parameter.opts}
    names |= _names_in("oddsmith.load", oddsmith.load) | _names_in("oddsmith.load()", LoadedModel)
    for name in oddsmith_client.__all__:
        names |= _names_in(f"oddsmith_client.{name}", getattr(oddsmith_client, name))
    return names


def _names_in(path, value):
    """Return a function's parameters, or a class's fields and public members."""
    names = {path}
    if inspect.isclass(value):
        for base in value.__mro__:
            names |= {f"{path}.{name}" for name in inspect.get_annotations(base) if not name.startswith("_")}
            if base.__module__.startswith("oddsmith") and not is_typeddict(base):
                for name in vars(base):
                    if (name == "__init__" and not is_dataclass(base)) or not name.startswith("_"):
                        names |= _names_in(f"{path}.{name}", getattr(value, name))
    elif inspect.isfunction(value):
        for place, (name, parameter) in enumerate(inspect.signature(value).parameters.items()):
            if parameter.kind is parameter.KEYWORD_ONLY:
                names.add(f"{path}({name}=)")
            elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name != "self":
                names.add(f"{path}({name} at {place})")
    return names
