"""Builds the job that judges an unjudged trace with negative feedback, outside the sample."""

from typing import cast

import orjson

from streamproc.archive.archive import open_archive
from streamproc.archive.queries.lookup import read_trace_bodies
from streamproc.archive.tables import convert_to_key
from streamproc.core.contracts.records import WAITING, DecisionDict, JudgeJobDict, TraceDict
from streamproc.core.contribution import build_supersedes_field
from streamproc.core.erasure import hash_content
from streamproc.core.feedback import find_latest_negative
from streamproc.store import InvalidQuery, NotFound, Store

JOB_KEY = "on-demand"
"""All such jobs share one partition, and so one account of their spend."""


def build_on_demand_job(store: Store, trace_id: str, policy_id: str) -> JudgeJobDict:
    """Raises `NotFound`, or `InvalidQuery` if the trace is not eligible."""
    decision = store.decisions.get_current_decision(trace_id, policy_id)
    if decision is None:
        raise NotFound(f"no decision is stored for the trace {trace_id!r:.300} under the policy {policy_id!r:.100}")
    if decision["overall_status"] != "UNJUDGED":
        raise InvalidQuery(
            f"only an UNJUDGED trace can be judged on demand, and this one is {decision['overall_status']}"
        )
    if not find_latest_negative(store.feedback.get_feedback([trace_id])[trace_id]):
        raise InvalidQuery("only a trace with negative feedback can be judged on demand")
    trace = _read_archived_trace(store, decision)
    if reason := trace.get("unjudged_reason"):
        raise InvalidQuery(f"the trace has no complete response to judge: {reason}")
    # The totals retract `supersedes` and add the same contribution, even after the deduplication window.
    original: DecisionDict = {**decision, "supersedes": build_supersedes_field(decision)}
    original.pop("on_demand", None)
    if user_id := trace.get("user_id"):  # the decision will hold text, so erasure must find it
        original["user_hash"] = store.erasures.pseudonymizer.hash_identifier(user_id)
    fields = {name: value for name, value in original.items() if name not in ("judge_result", "excerpt")}
    return cast(JudgeJobDict, fields | {"overall_status": WAITING, "trace": trace, "unjudged_decision": original})


def _read_archived_trace(store: Store, decision: DecisionDict) -> TraceDict:
    archive = open_archive(store)
    if archive is None:
        raise InvalidQuery("judging on demand reads the trace from the archive, which is off: set STREAMPROC_ARCHIVE")
    key = convert_to_key(hash_content(decision["trace_id"], decision["content_hash"], archive.pseudonymizer))
    body = read_trace_bodies(archive, [key]).get(key)
    if not body:
        raise NotFound("the archive does not have the trace's text: it is erased, expired or not written yet")
    trace: TraceDict = orjson.loads(body)
    return trace
