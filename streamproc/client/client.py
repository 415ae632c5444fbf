"""The public client, which records traces and sends them in the background."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, Self

from streamproc.client.encoding import encode_json, snapshot_value, to_string
from streamproc.client.recording import Recording
from streamproc.client.sender import Counts, Sender, Transport
from streamproc.core.contracts.records import format_time
from streamproc.core.limits import MAX_COMMENT_CHARACTERS


class Client:
    """Create one per process, with `http` or `kafka`. It is safe to use from threads, tasks and forked children.

    Only construction raises, for an invalid setting. Only `flush` and `close` block.
    """

    def __init__(self, connect: Callable[[], Transport]) -> None:
        self._sender = Sender(connect)

    @classmethod
    def http(cls, url: str = "http://127.0.0.1:8080", token: str | None = None) -> Self:
        """Sends to `streamproc api`. The token needs the ingest scope."""
        from streamproc.client.http_transport import HttpTransport

        HttpTransport(url, token).close()  # raises now if `url` or `token` is invalid
        return cls(partial(HttpTransport, url, token))

    @classmethod
    def kafka(cls, environment: Mapping[str, str] = os.environ) -> Self:
        """Sends to `raw-traces` and `feedback`, with the same Kafka settings as the workers."""
        from streamproc.client.kafka_transport import KafkaTransport
        from streamproc.kafka.cluster import KafkaClientFactory
        from streamproc.settings import load_settings

        return cls(partial(KafkaTransport, KafkaClientFactory(load_settings(environment))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def trace(
        self,
        *,
        prompt_version: str,
        model_version: str,
        user_input: str | None = None,
        run_group_id: str = "",
        trace_id: str | None = None,
        reference: str | None = None,
        metadata: Mapping[str, object] | None = None,
        application: str | None = None,
        session_id: str | int | None = None,
        user_id: str | int | None = None,
        messages: Sequence[object] | None = None,
        tools: Sequence[object] | None = None,
        expected_tool_calls: Sequence[object] | None = None,
        spans: Sequence[object] | None = None,
    ) -> Recording:
        """Return a context manager for one run. The trace is queued on exit, even after an exception.

        `messages`, `tools`, `expected_tool_calls` and `spans` are read on exit, so the run may append to them.
        """
        fields = {
            "prompt_version": prompt_version,
            "model_version": model_version,
            "run_group_id": run_group_id,
            "user_input": user_input,
            "reference": reference,
            "application": application,
            "session_id": session_id,
            "user_id": user_id,
        }
        lists = {"messages": messages, "tools": tools, "expected_tool_calls": expected_tool_calls, "spans": spans}
        return Recording(self._sender, trace_id, fields, lists, metadata)

    def send_feedback(
        self,
        trace_id: str,
        value: bool | float | Literal["up", "down"],
        *,
        name: str = "thumbs",
        comment: str | None = None,
        user_id: str | int | None = None,
    ) -> None:
        """Queue an end user's feedback, before or after the trace. It replaces that user's earlier one of `name`."""
        texts = {"trace_id": trace_id, "name": name, "comment": comment, "user_id": user_id}
        fields = {field: to_string(text) for field, text in texts.items() if text is not None}
        if comment is not None:
            fields["comment"] = fields["comment"][:MAX_COMMENT_CHARACTERS]
        body = encode_json({**fields, "value": snapshot_value(value), "timestamp": format_time(time.time())})
        self._sender.submit_record(to_string(trace_id), body, "feedback")

    @property
    def counts(self) -> Counts:
        return self._sender.counts

    def flush(self, timeout_s: float = 10) -> bool:
        """Block until no trace is pending. Return False after `timeout_s`; pending traces are still sent later."""
        return self._sender.flush(timeout_s)

    def close(self, timeout_s: float = 5) -> None:
        """Flush for up to `timeout_s`, drop the remaining traces and stop. Also runs at interpreter exit."""
        self._sender.close(timeout_s)
