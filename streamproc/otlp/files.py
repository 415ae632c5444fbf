"""Builds traces from OTLP files."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import orjson

from streamproc.otlp.limitations import NO_MODEL_CALL
from streamproc.otlp.mapping import ADVICE_KEY, UnusableTraceError, build_trace
from streamproc.otlp.request_steps import read_request_steps
from streamproc.otlp.requests import ExportRequest, InvalidOtlpError, parse_request
from streamproc.otlp.steps import Step

_JSON_START = re.compile(rb'\s*\{\s*["}]')
_NEXT_REQUEST = re.compile(rb"(?<=\})\s*\n(?=\{\s*\"resource_?(?:[sS]pans|[lL]ogs)\")")


class SpanFiles:
    """Joins the spans and log records of several files, since an exporter spreads a trace over its requests."""

    def __init__(self) -> None:
        self._steps: defaultdict[str, dict[str, Step]] = defaultdict(dict)
        self._omitted_count = 0
        self._notice_counts: Counter[str] = Counter()

    def add_file(self, content: bytes) -> None:
        """Add one request in protobuf or JSON, or one JSON request per line. Raises `InvalidOtlpError`."""
        for request in _parse_requests(content):
            steps, invalid_count, omitted_count = read_request_steps(request)
            if invalid_count:
                raise InvalidOtlpError(f"{invalid_count} spans or events lack a 16-byte trace id or an 8-byte span id")
            self._omitted_count += omitted_count
            for trace_id, step in steps:
                self._steps[trace_id].setdefault(step["span_id"], step)

    def build_traces(self) -> Iterator[bytes | UnusableTraceError]:
        """Yield each trace's JSON or its error. Traces without a model call are only counted in `list_notices`."""
        for trace_id, steps in self._steps.items():
            try:
                if (trace := build_trace(trace_id, list(steps.values()))) is None:
                    self._notice_counts[f"skipped: {NO_MODEL_CALL}"] += 1
                    continue
                if trace.get("unjudged_reason"):
                    self._notice_counts[f"unjudged: {(trace['metadata'] or {})[ADVICE_KEY]}"] += 1
                yield orjson.dumps(trace)
            except UnusableTraceError as error:
                yield error

    def list_notices(self) -> list[str]:
        """Return one line for each cause of a missing or unjudged trace. Valid after `build_traces`."""
        notices = [
            f"{count:,} {'trace' if count == 1 else 'traces'} {cause}" for cause, count in self._notice_counts.items()
        ]
        if self._omitted_count:
            notices.append(
                f"{self._omitted_count:,} spans or log records skipped: streamproc's own, or no GenAI message"
            )
        return notices


def _parse_requests(content: bytes) -> Iterable[ExportRequest]:
    text = content.removeprefix(codecs.BOM_UTF8)
    if not _JSON_START.match(text):
        return [parse_request(content, is_json=False)]
    return (parse_request(line, is_json=True) for line in _NEXT_REQUEST.split(text))
