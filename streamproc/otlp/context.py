"""Extracts the question, the conversation and the retrievals that an answer is judged against."""

from streamproc.core.contracts.records import ChunkDict, RetrievalSnapshotDict
from streamproc.otlp.messages import Message
from streamproc.otlp.return_values import find_question
from streamproc.otlp.reviewer_calls import MIN_QUOTE_CHARACTERS
from streamproc.otlp.step_tree import StepTree, contains_start, get_reply_text
from streamproc.otlp.steps import Step, has_output

PROMPT = "prompt"
"""The `vector_store_id` of context that was taken from the prompt."""

_UNKNOWN_CHUNK: ChunkDict = {"chunk_id": "unknown", "content": "", "score": None}
_DRAFT_PLACEHOLDER = "[earlier model output]"
_MAX_DRAFTS = 20


def extract_question(tree: StepTree, call: Step | None, messages: list[Message]) -> str:
    """Return the input of the outermost span around `call`, or else the user's message that began the run."""
    if call:
        enclosing = tree.list_ancestors(call)[::-1]
    else:
        enclosing = [step for step in tree.steps if contains_start(step, tree.steps[-1])]
    for step in enclosing:
        if step["kind"] in ("agent", "chain", "other") and step.get("question"):
            return step["question"]
        if has_output(step):
            break
    # An agent may feed observations and retry prompts back as user messages.
    for earlier in tree.calls:
        prefix = earlier["messages"]
        is_prefix = messages[: len(prefix)] == prefix and not earlier.get("continues")
        if is_prefix and (question := find_question(prefix)):
            return question
    return find_question(messages)


def remove_drafts(tree: StepTree, call: Step, messages: list[Message], question: str) -> list[Message]:
    """Model output that a later prompt quotes is not evidence, although a system or user message holds it."""
    texts = (get_reply_text(earlier) for earlier in tree.calls if earlier["end_ns"] <= call["start_ns"])
    drafts = [text for text in texts if len(text) >= MIN_QUOTE_CHARACTERS and text != question][-_MAX_DRAFTS:]
    for draft in drafts:
        messages = [
            {"role": message["role"], "content": content.replace(draft, _DRAFT_PLACEHOLDER)}
            if message["role"] in ("system", "user") and draft in (content := message["content"] or "")
            else message
            for message in messages
        ]
    return messages


def extract_retrieval_snapshots(
    steps: list[Step], messages: list[Message], question: str
) -> list[RetrievalSnapshotDict]:
    """Return one snapshot per retrieval. A retriever that wraps others, to rerank or merge, replaces them."""
    retrievals = [step for step in steps if step["kind"] == "retrieval"]
    wrappers = {step["span_id"] for step in retrievals if step["chunks"] is not None}
    snapshots: list[RetrievalSnapshotDict] = [
        {
            "vector_store_id": step["source"],
            "query": step["query"],
            "chunks": [] if step["failed"] else [_UNKNOWN_CHUNK] if step["chunks"] is None else step["chunks"],
            "unscaled_scores": True,
        }
        for step in retrievals
        if step["parent_id"] not in wrappers
    ]
    lacks_text = any(not chunk["content"].strip() for snapshot in snapshots for chunk in snapshot["chunks"])
    if lacks_text or any(step.get("dropped_attributes") for step in retrievals):
        snapshots += _extract_prompt_snapshots(messages, {question, *(snapshot["query"] for snapshot in snapshots)})
    return snapshots


def _extract_prompt_snapshots(messages: list[Message], questions: set[str]) -> list[RetrievalSnapshotDict]:
    texts = (message["content"] or "" for message in messages if message["role"] in ("system", "user"))
    chunks: list[ChunkDict] = [
        {"chunk_id": f"{PROMPT}-{index}", "content": text, "score": None}
        for index, text in enumerate((text for text in texts if text.strip() and text not in questions), start=1)
    ]
    return [{"vector_store_id": PROMPT, "query": "", "chunks": chunks}] if chunks else []
