"""This module finds the folders that ship with the code: the migrations and the examples."""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def shipped(folder: str) -> Path:
    """Return a folder's path, which is inside the package in a wheel, and at the root of a checkout."""
    packaged = PACKAGE / folder
    return packaged if packaged.is_dir() else PACKAGE.parent.parent / folder
