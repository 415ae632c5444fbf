"""Extracts the JSON object from a model's response. A missing, out-of-range or ambiguous value makes it invalid."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from streamproc.core.reasoning import strip_reasoning
from streamproc.evaluation.judge_input import JudgeInput

_OBJECT_START = re.compile(r'\{\s*"')
_DECIMAL = re.compile(r"\s*[01]?\.?[0-9]+\s*")
_MAX_OBJECTS = 100


class InvalidResponseError(Exception):
    def __init__(self, reason: str = "judge_reply_invalid") -> None:
        super().__init__(reason)
        self.reason = reason


def extract_json_object(
    content: object, keys: Collection[str], judge_input: JudgeInput, examples: str = ""
) -> dict[str, Any]:
    """Return the single object with any of `keys`: a tool call's arguments, or JSON embedded in text."""
    if isinstance(content, dict):
        return content
    if not isinstance(content, str):
        raise InvalidResponseError
    answer, quotable = strip_reasoning(content), examples.encode() + judge_input.serialized
    # A reply may quote the trace, so a tag from there must not hide the verdict before it.
    if answer != content and b"</think>" in quotable and not content.lstrip().startswith("<"):
        answer = content
    text = answer.strip().removeprefix("```json").strip("`\n ")
    matches = [
        (json_object, is_entire_text)
        for json_object, is_entire_text in _iterate_json_objects(text)
        if any(key in json_object for key in keys)
    ]
    if not matches or any(json_object != matches[0][0] for json_object, _ in matches):
        raise InvalidResponseError
    json_object, is_entire_text = matches[0]
    # Among prose, an object may be quoted from a prompt injection in the trace.
    if not is_entire_text and any(
        f'{key}\\"'.encode() in quotable or f"{key}\\\\".encode() in quotable for key in keys
    ):
        raise InvalidResponseError
    return json_object


def parse_score(value: object) -> float:
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InvalidResponseError
    return float(value)


def sanitize_text(value: object) -> str:
    """Replace lone surrogates, which JSON can encode but UTF-8 cannot. A non-string becomes ""."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise InvalidResponseError
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys, strict=False)


def _iterate_json_objects(text: str) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each outermost JSON object, and whether it is the whole text."""
    index = 0
    for _ in range(_MAX_OBJECTS):
        if not (start := _OBJECT_START.search(text, index)):
            return
        try:
            value, index = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            index = start.end()
        else:
            yield value, index - start.start() == len(text)
    raise InvalidResponseError
