"""Reads the query and the chunks of a retrieval span."""

from itertools import pairwise
from typing import Any, NotRequired

from streamproc.core.contracts.records import ChunkDict
from streamproc.otlp.values import coerce_number, coerce_object, coerce_string, get_first_attribute, parse_json_value


class _RecordedChunk(ChunkDict):
    recorded_score: NotRequired[float]
    """The span's score, where it may be a distance and `score` is therefore None."""


def parse_query(value: Any) -> str:
    fields = coerce_object(value)
    return coerce_string(fields.get("query", fields.get("query_str", value)))


def parse_chunks(value: Any) -> list[ChunkDict] | None:
    """Return None if `value` is not a retrieval's results, and an empty list if it retrieved nothing."""
    results = parse_json_value(value)
    if type(results) is dict:
        results = results.get("documents")
    if type(results) is not list:
        return None
    documents = [document if type(document) is dict else {"content": document} for document in results]
    scores = [_read_score(document) for document in documents]
    are_similarities = _are_similarities(scores)
    chunks: list[ChunkDict] = []
    for index, (document, score) in enumerate(zip(documents, scores, strict=True), start=1):
        chunk: _RecordedChunk = {
            "chunk_id": coerce_string(document.get("id")) or f"chunk-{index}",
            "content": coerce_string(get_first_attribute(document, "content", "page_content", "text", "document")),
            "score": score if are_similarities else None,
        }
        if score is not None and not are_similarities:
            chunk["recorded_score"] = score
        chunks.append(chunk)
    return chunks


def _read_score(document: dict[str, Any]) -> float | None:
    fields = document if "score" in document else coerce_object(document.get("metadata")) | document
    return coerce_number(get_first_attribute(fields, "score", "relevance_score"))


def _are_similarities(scores: list[float | None]) -> bool:
    """No convention defines score direction. Results are ordered best first, so similarities descend."""
    recorded_scores = [score for score in scores if score is not None]
    is_descending = all(earlier >= later for earlier, later in pairwise(recorded_scores))
    return is_descending and len(recorded_scores) > 1 and 1 >= recorded_scores[0] > recorded_scores[-1] >= 0
