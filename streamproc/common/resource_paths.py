"""Locates `schemas/` and `topics/`: inside the package in a wheel, and next to it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = _PACKAGE if (_PACKAGE / "topics").is_dir() else _PACKAGE.parent

SCHEMAS_DIRECTORY = _ROOT / "schemas"
TOPICS_DIRECTORY = _ROOT / "topics"
