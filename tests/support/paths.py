"""Absolute paths in the source tree."""

from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = TESTS_DIRECTORY / "data"
REPOSITORY_ROOT = TESTS_DIRECTORY.parent
