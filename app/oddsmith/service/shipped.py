"""Folders that stand at the root of a checkout, and inside the package in a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def shipped(folder: str) -> Path:
    packaged = PACKAGE / folder
    return packaged if packaged.is_dir() else PACKAGE.parent.parent / folder
