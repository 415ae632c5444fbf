"""Validates the cases of a suite."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeAlias

import orjson
from xxhash import xxh3_64_hexdigest

from streamproc.common.errors import StreamprocError, prefix_errors
from streamproc.core.limits import MAX_ID_BYTES
from streamproc.core.messages import get_message_text, is_user_message

Case: TypeAlias = dict[str, Any]
"""Has `case_id` and `user_input`. Fields other than `FIELD_NAMES` are only passed to the target."""

FIELD_NAMES = (
    "case_id",
    "user_input",
    "messages",
    "reference",
    "expected_tool_calls",
    "metadata",
    "required",
    "rejected_response",
)
MAX_CASE_BYTES = 1024 * 1024
_ALIASES = {
    "id": "case_id",
    **dict.fromkeys(("input", "question"), "user_input"),
    **dict.fromkeys(("expected", "expected_output", "expected_answer", "reference_answer"), "reference"),
    "expected_tools": "expected_tool_calls",
}


class InvalidCaseError(StreamprocError):
    """The message names the location and the field, and quotes no value."""


@lru_cache(maxsize=1024)
def normalize_field_name(name: str) -> str:
    """Return the field that `name` means, as `User Input` and `question` mean `user_input`, or else `name`."""
    key = "_".join(name.lower().replace("-", " ").split())
    return _ALIASES.get(key) or (key if key in FIELD_NAMES else name.strip())


def compute_case_id(user_input: str, messages: Iterable[Any] = ()) -> str:
    """Inputs that are equal but for letter case and whitespace get the same id."""
    texts = [*map(get_message_text, messages), user_input]
    return xxh3_64_hexdigest(orjson.dumps(list(map(normalize_text, texts))))


def normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())


def parse_cases(records: Iterable[tuple[str, object]], source: str) -> list[Case]:
    """`records` holds each record with its location. Raises `InvalidCaseError`."""
    cases, locations = [], dict[str, str]()
    for location, record in records:
        with prefix_errors(location, InvalidCaseError):
            case = _parse_case(record)
            if first_location := locations.get(case["case_id"]):
                raise InvalidCaseError(f"duplicates {first_location}; remove one, or give each a distinct `case_id`")
        locations[case["case_id"]] = location
        cases.append(case)
    if not cases:
        raise InvalidCaseError(f"{source} has no case")
    return cases


def _parse_case(record: object) -> Case:
    case = _copy_fields(record)
    messages = case.get("messages", [])
    if not _has_objects_with(messages, "role"):
        raise InvalidCaseError("`messages` must be a list of objects with a `role`")
    for name in ("case_id", "user_input", "reference", "rejected_response"):
        if type(case.get(name)) in (int, float):
            case[name] = str(case[name])
        elif not isinstance(case.get(name, ""), str):
            raise InvalidCaseError(f"`{name}` must be a string")
    if "user_input" not in case and messages and is_user_message(messages[-1]):
        case["user_input"] = get_message_text(messages[-1])
    if not case.get("user_input", "").strip():
        raise InvalidCaseError("`user_input` is required, unless `messages` ends with a user message")
    case["case_id"] = case.get("case_id", "").strip() or compute_case_id(case["user_input"], messages)
    if len(case["case_id"].encode()) > MAX_ID_BYTES:
        raise InvalidCaseError(f"`case_id` exceeds the limit of {MAX_ID_BYTES} bytes")
    if "expected_tool_calls" in case:
        case["expected_tool_calls"] = _parse_expected_calls(case["expected_tool_calls"])
    if not isinstance(case.get("metadata", {}), dict):
        raise InvalidCaseError("`metadata` must be an object")
    if not isinstance(case.get("required", False), bool):
        raise InvalidCaseError("`required` must be true or false")
    return case


def _copy_fields(record: object) -> Case:
    """Return a deep copy with normalized field names and without null values."""
    if not isinstance(record, Mapping):
        raise InvalidCaseError(f"a case must be an object, not {type(record).__name__}")
    try:
        body = orjson.dumps(dict(record))
    except TypeError as error:
        raise InvalidCaseError(f"the case cannot be written as JSON: {error}") from None
    if len(body) > MAX_CASE_BYTES:
        raise InvalidCaseError(f"the case has {len(body):,} bytes; the limit is {MAX_CASE_BYTES:,}")
    case: Case = {}
    for name, value in orjson.loads(body).items():
        field = normalize_field_name(name)
        if field != name and field in record:  # with both `id` and `case_id`, `id` is the user's own field
            field = name
        elif field in case:
            raise InvalidCaseError(f"two fields mean `{field}`; rename one")
        elif field not in FIELD_NAMES and (similar_name := _find_similar_name(field)):
            raise InvalidCaseError(f"the field {field!r} resembles `{similar_name}`; use that name or a distinct one")
        if value is not None:
            case[field] = value
    return case


@lru_cache(maxsize=1024)
def _find_similar_name(name: str) -> str | None:
    """A misspelled field would silently disable its check."""
    return next(iter(get_close_matches(name.lower(), FIELD_NAMES, 1, 0.85)), None)


def _parse_expected_calls(value: object) -> Any:
    calls = [{"name": call} if isinstance(call, str) else call for call in value] if isinstance(value, list) else value
    if not _has_objects_with(calls, "name"):
        raise InvalidCaseError("`expected_tool_calls` must be a list of tool names, or of objects with a `name`")
    if any(call.keys() - {"name", "input"} for call in calls):  # type: ignore[attr-defined]
        raise InvalidCaseError("an entry of `expected_tool_calls` can have only `name` and `input`")
    return calls


def _has_objects_with(value: object, key: str) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) and isinstance(item.get(key), str) for item in value)
