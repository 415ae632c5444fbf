"""Reads the text of labelled traces: whole from the archive, or else from the decision's excerpt."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, cast

import orjson

from streamproc.archive.archive import open_archive
from streamproc.archive.errors import ArchiveMissingError
from streamproc.archive.queries.lookup import read_trace_bodies
from streamproc.archive.tables import convert_to_key
from streamproc.core.contracts.records import DecisionDict, ExcerptDict, TraceDict
from streamproc.core.erasure import hash_content
from streamproc.insights.labels import LabeledOutcome
from streamproc.store import Store, get_current_decisions

_BATCH_SIZE = 500


class LabeledTrace(NamedTuple):
    pair: LabeledOutcome
    decision: DecisionDict
    """The current one, under the live policy."""
    trace: TraceDict
    """Redacted, unless it is the excerpt of a policy with `redact: false`."""
    is_excerpt: bool


def iterate_labeled_traces(store: Store, pairs: Iterable[LabeledOutcome]) -> Iterator[LabeledTrace]:
    """Omits the traces whose text was erased. `pairs` must be of one policy."""
    remaining_pairs = iter(pairs)
    while batch := list(islice(remaining_pairs, _BATCH_SIZE)):
        histories = store.decisions.get_histories(pair.outcome.trace_id for pair in batch)
        entries = [
            (pair, decision)
            for pair in batch
            if (decision := get_current_decisions(histories[pair.outcome.trace_id]).get(pair.outcome.policy_id))
            and "erased_at" not in decision
        ]
        bodies = _read_bodies(store, [decision for _, decision in entries])
        for (pair, decision), body in zip(entries, bodies, strict=True):
            if body:
                yield LabeledTrace(pair, decision, orjson.loads(body), False)
            elif excerpt := decision.get("excerpt"):
                yield LabeledTrace(pair, decision, _build_excerpt_trace(decision, excerpt), True)


def _read_bodies(store: Store, decisions: list[DecisionDict]) -> list[str | None]:
    """Read the contents that were labelled, and not a later resend."""
    if decisions and (archive := open_archive(store)):
        keys = [
            convert_to_key(hash_content(decision["trace_id"], decision["content_hash"], archive.pseudonymizer))
            for decision in decisions
        ]
        with suppress(ArchiveMissingError):
            return list(map(read_trace_bodies(archive, keys).get, keys))
    return [None] * len(decisions)


def _build_excerpt_trace(decision: DecisionDict, excerpt: ExcerptDict) -> TraceDict:
    """Return the fields that the judge and the policy's rules read."""
    chunks = [{"chunk_id": "", "content": passage, "score": None} for passage in excerpt["context"]]
    trace = {
        "prompt_version": decision["prompt_version"],
        "model_version": decision["model_version"],
        "application": decision.get("application", ""),
        "metadata": decision.get("dimensions", {}),
        "user_input": excerpt["question"],
        "final_response": excerpt["response"],
        "reference": excerpt.get("reference"),
        "retrieval_snapshots": [{"vector_store_id": "", "query": "", "chunks": chunks}] if chunks else [],
        "tool_call_traces": [],
    }
    return cast(TraceDict, trace)
