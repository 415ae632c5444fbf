"""Seeded traces with varied text, of about a given size."""

import itertools
import random
import string

import orjson

SIZES = {"0.6 KB": 600, "6 KB": 6000, "60 KB": 60_000}
_BODY_COUNT = 2000
_BYTES_WITHOUT_TEXT = 560


def generate_trace_records(size, count, get_group=lambda number: number // 5, seed=1):
    """Pairs of JSON and key. One trace in twenty fails a gate."""
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    corpus = " ".join(rng.choices(words, weights=[1 / rank for rank in range(1, 5001)], k=200_000))
    bodies = [orjson.dumps(_make_trace(rng, corpus, size))[1:] for _ in range(min(count, _BODY_COUNT))]
    for number, body in zip(range(count), itertools.cycle(bodies)):
        trace_id = b"%x-%08x" % (seed, number)
        yield b'{"trace_id":"%s","run_group_id":"g%d",%s' % (trace_id, get_group(number), body), trace_id


def _make_trace(rng, corpus, size):
    def sample_text(length):
        start = rng.randrange(len(corpus) - length)
        return corpus[start : start + length]

    chunks = max(1, min(size // 1200, 20))
    text_bytes = max(size - _BYTES_WITHOUT_TEXT - 45 * (chunks - 1), 40)
    failure_kind = rng.choice(["tool", "latency", "score"]) if rng.random() < 0.05 else None
    return {
        "prompt_version": rng.choice(["v1", "v2"]),
        "model_version": "nova-pro",
        "retrieval_snapshots": [
            {
                "vector_store_id": "kb",
                "query": sample_text(15),
                "chunks": [
                    {
                        "chunk_id": f"c{rng.randrange(10_000)}",
                        "content": sample_text(text_bytes * 4 // 5 // chunks),
                        "score": 0.4 if failure_kind == "score" and index == 0 else round(rng.uniform(0.7, 1), 3),
                    }
                    for index in range(chunks)
                ],
            }
        ],
        "tool_call_traces": [{"name": "search", "latency_ms": rng.randrange(900), "timed_out": failure_kind == "tool"}],
        "execution_steps": [{"step_index": 1, "description": "retrieve", "status": "SUCCESS"}],
        "final_response": sample_text(text_bytes // 5),
        "tokens_used": {"input_tokens": rng.randrange(200, 4000), "output_tokens": rng.randrange(20, 900)},
        "total_latency_ms": 12_000 if failure_kind == "latency" else rng.randrange(300, 6000),
        "timestamp": f"2026-08-04T10:{rng.randrange(60):02}:{rng.randrange(60):02}Z",
    }
