"""A proxy for a DynamoDB server that limits the items written a second, and reports throttling as AWS does.

`BatchWriteItem` returns the excess as `UnprocessedItems`, and fails if it can write no item. Bursts above one second's
capacity, item sizes and partitions are not modelled.
"""

import math
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import orjson
import urllib3

from tests.support.loopback_server import LoopbackServer, Response

_THROTTLED = Response(400, {"__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"})
_KEY_ATTRIBUTES = ("trace_id", "decision_id", "partition_key", "sort_key")
_CONCURRENCY = 32


def count_write_units(item):
    """AWS bills one unit for each started KB of an item, and one for its index entry. Returns the units by kind."""
    size_bytes = sum(len(name) + len(text.encode()) for name, value in item.items() for text in value.values())
    kind = item["partition_key"]["S"].partition("#")[0] if "partition_key" in item else "decision"
    return {kind: math.ceil(size_bytes / 1024), "index": int("list_id" in item)}


class ThrottledDynamoDB(LoopbackServer):
    """`writes_per_s` covers all tables, and can change while the proxy runs. None is unlimited."""

    def __init__(self, upstream_url, writes_per_s=None, port=0):
        super().__init__(port)
        self.writes_per_s = writes_per_s
        self.write_counts = Counter()
        """The accepted writes by item key. A write whose condition fails is billed, so it counts too."""
        self.write_units = Counter()
        """The billed units by kind of item."""
        self.throttled_count = 0
        self._upstream_url = upstream_url
        self._pool = urllib3.PoolManager(maxsize=_CONCURRENCY)
        self._executor = ThreadPoolExecutor(_CONCURRENCY)
        self._capacity, self._refilled_s = 0, time.monotonic()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self._executor.shutdown(cancel_futures=True)
        self._pool.clear()

    def handle(self, request, send):
        operation, body, unprocessed = request.headers["x-amz-target"].rpartition(".")[2], request.body, {}
        if operation == "PutItem" and not self._admit_items([orjson.loads(body)["Item"]]):
            return send(_THROTTLED)
        if operation == "BatchWriteItem":
            [(table, puts)] = orjson.loads(body)["RequestItems"].items()
            if not (count := self._admit_items([put["PutRequest"]["Item"] for put in puts])):
                return send(_THROTTLED)
            if count < len(puts):
                body, unprocessed = orjson.dumps({"RequestItems": {table: puts[:count]}}), {table: puts[count:]}
        response = self.loop.run_in_executor(self._executor, self._forward_request, request.headers, body, unprocessed)
        return response.add_done_callback(lambda _: send(response.result()))

    def _admit_items(self, items):
        """Return the number of leading `items` that the capacity allows."""
        count, now_s = len(items), time.monotonic()
        if (rate := self.writes_per_s) is not None:
            self._capacity = min(rate, self._capacity + (now_s - self._refilled_s) * rate)
            count = min(count, int(self._capacity))
            self._capacity -= count
        self._refilled_s = now_s
        self.throttled_count += count < len(items)
        self.write_counts.update(
            tuple(item[key]["S"] for key in _KEY_ATTRIBUTES if key in item) for item in items[:count]
        )
        for item in items[:count]:
            self.write_units.update(count_write_units(item))
        return count

    def _forward_request(self, headers, body, unprocessed):
        headers = {name: value for name, value in headers.items() if name != "content-length"}
        try:
            response = self._pool.request("POST", self._upstream_url, body, headers=headers, retries=False, timeout=30)
        except urllib3.exceptions.HTTPError:
            return Response(503, {})
        if unprocessed and response.status == 200:
            return Response(200, {"UnprocessedItems": unprocessed})
        return Response(response.status, response.data)
