"""The memory that requests with `?wait` can hold."""

import asyncio

import orjson
import pytest

from streamproc.web import decision_feed

pytestmark = pytest.mark.apache_kafka


def test_buffered_decisions_are_limited_and_released(pipeline, monkeypatch):
    values = {name: orjson.dumps({"content_hash": name, "text": name * 1000}) for name in "abc"}
    values["d"] = b'{"content_hash":"d"}'
    monkeypatch.setattr(decision_feed, "_MAX_BUFFERED_BYTES", 2500)
    monkeypatch.setattr(decision_feed, "_TIMEOUT_S", 30)

    pipeline.read_records("decisions")  # waits for the leaders of the new topic

    async def collect_twice():
        feed, results = decision_feed.DecisionFeed(pipeline.cluster), []
        for _ in range(2):
            async with feed.watch_decisions([("key", name) for name in values]) as futures:
                pipeline.send_records(values.values(), "decisions", "key")
                await asyncio.wait_for(futures[-1], 30)
                results.append([future.done() for future in futures])
        await feed.close()
        return results

    assert asyncio.run(collect_twice()) == [[True, True, False, True]] * 2
