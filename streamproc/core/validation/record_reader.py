"""Parses and validates the records of our own topics. Any client can write to a topic, so none is trusted."""

from contextlib import suppress
from typing import Any, Generic, Literal, TypeVar, overload

import orjson
from fastjsonschema import JsonSchemaValuesException

from streamproc.common.errors import StreamprocError
from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.contracts.records import DecisionDict, JudgeJobDict, RollupDict, RunGroupDict, WaitingNoticeDict
from streamproc.core.validation.fast_validator import compile_fast_validator
from streamproc.core.validation.full_validator import compile_full_validator
from streamproc.core.validation.trace_parser import InvalidTrace, normalize_trace

Record = TypeVar("Record", covariant=True)


class InvalidRecordError(StreamprocError):
    """The message names a rule of the schema, and quotes nothing from the record."""


class RecordReader(Generic[Record]):
    """The schema's file name determines the record type."""

    @overload
    def __init__(self: "RecordReader[DecisionDict]", schema_file: Literal["decision.json"]) -> None: ...
    @overload
    def __init__(self: "RecordReader[JudgeJobDict]", schema_file: Literal["judge_job.json"]) -> None: ...
    @overload
    def __init__(self: "RecordReader[WaitingNoticeDict]", schema_file: Literal["waiting_notice.json"]) -> None: ...
    @overload
    def __init__(self: "RecordReader[RunGroupDict]", schema_file: Literal["run_group.json"]) -> None: ...
    @overload
    def __init__(self: "RecordReader[RollupDict]", schema_file: Literal["rollup.json"]) -> None: ...
    @overload
    def __init__(self: "RecordReader[Any]", schema_file: str) -> None: ...

    def __init__(self, schema_file: str) -> None:
        self._schema_file = schema_file
        schema = orjson.loads((SCHEMAS_DIRECTORY / schema_file).read_bytes())
        self._validate_fast = compile_fast_validator(schema)
        self._validate_fully = compile_full_validator(schema)

    def read_record(self, value: bytes | None) -> Record:
        """Raises `InvalidRecordError`."""
        try:
            record: Record = orjson.loads(value or b"")
        except orjson.JSONDecodeError as error:
            raise InvalidRecordError(f"not JSON: {error.msg}") from None
        try:
            if self._validate_fast(record) is not None:
                return record
        except KeyError:
            pass
        if isinstance(record, dict) and isinstance(record.get("trace"), dict):
            with suppress(InvalidTrace):  # reported below
                # A job embeds the trace as its producer wrote it.
                record["trace"] = normalize_trace(record["trace"], record.get("timestamp"))
        try:
            self._validate_fully(record)
        except JsonSchemaValuesException as failure:
            first_error = failure.errors[0]
            field = ".".join(first_error.path[1:2])
            raise InvalidRecordError(f"$.{field} breaks the `{first_error.rule}` rule of {self._schema_file}") from None
        return record
