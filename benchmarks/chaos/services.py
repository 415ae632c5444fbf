"""A store, a judge and a destination with fault injection: set `fault` to one of their `faults`, or to None."""

import re
from collections import defaultdict

import orjson

from benchmarks.chaos.traffic import DEFAULT_SCORE
from tests.support.bedrock_stub import BedrockStub, make_scores
from tests.support.loopback_server import LoopbackServer, Response
from tests.support.throttled_dynamodb import ThrottledDynamoDB


class _FaultInjectionMixin:
    faults = ("down", "hanging", "throttling", "partial", "garbage", "expired credentials")
    fault = None
    throttled_code: str

    def handle(self, request, send):
        match self.fault:
            case "down":
                for connection in list(self.connections):
                    connection.abort()
            case "hanging":
                pass
            case "throttling":
                send(_build_error(self.throttled_code))
            case "garbage":
                send(Response(200, b"<html>Sign in to the network</html>"))
            case "expired credentials":
                send(_build_error("ExpiredTokenException"))
            case _:
                self.serve(request, send)


def _build_error(code):
    return Response(400, {"__type": code, "message": "Planted."}, (("x-amzn-ErrorType", code),))


class Judge(_FaultInjectionMixin, BedrockStub):
    """Returns the score that the trace's response names, so any other verdict is a pipeline error."""

    throttled_code = "ThrottlingException"
    serve = BedrockStub.handle

    def __init__(self):
        super().__init__(delay_s=0.05, respond=self._build_response, keep_requests=False)

    def _build_response(self, body):
        if self.fault == "partial":
            return '{"faithfulness": 0.'
        match = re.search(r"stub-score=(0\.\d)", str(body["messages"]))
        return make_scores(body, float(match[1]) if match else DEFAULT_SCORE)


class DynamoDB(_FaultInjectionMixin, ThrottledDynamoDB):
    """The three calls that the store role makes, in memory: dynalite is too slow for millions of items."""

    faults = (*_FaultInjectionMixin.faults, "100 writes a second")
    throttled_code = "ProvisionedThroughputExceededException"

    def __init__(self):
        super().__init__(upstream_url=None, writes_per_s=100)
        self.statuses = {}
        """By trace id and decision id."""
        self._decision_sequences = {}
        self.totals = defaultdict(dict)
        """Record and sequence, by partition key and sort key."""

    def serve(self, request, send):
        operation = request.headers["x-amz-target"].rpartition(".")[2]
        operate = {"BatchWriteItem": self._write_batch, "PutItem": self._put_unless_older, "Query": self._query_items}
        send(operate[operation](orjson.loads(request.body)))

    def _write_batch(self, request):
        ((table, writes),) = request["RequestItems"].items()
        accepted_count = len(writes) // 2 if self.fault == "partial" else len(writes)
        if self.fault == "100 writes a second":
            accepted_count = self._admit_items([write["PutRequest"]["Item"] for write in writes])
            if not accepted_count:
                return _build_error(self.throttled_code)
        for write in writes[:accepted_count]:
            self._put_item(write["PutRequest"]["Item"])
        return Response(200, {"UnprocessedItems": {table: writes[accepted_count:]} if writes[accepted_count:] else {}})

    def _put_item(self, item):
        if "trace_id" in item:
            self.statuses[item["trace_id"]["S"], item["decision_id"]["S"]] = item["status"]["S"]
        else:
            self.totals[item["partition_key"]["S"]][item["sort_key"]["S"]] = item["record"]["S"], _get_sequence(item)

    def _put_unless_older(self, request):
        item = request["Item"]
        if self.fault == "100 writes a second" and not self._admit_items([item]):
            return _build_error(self.throttled_code)
        if "trace_id" in item:
            key = item["trace_id"]["S"], item["decision_id"]["S"]
            stored = self._decision_sequences.get(key, 0)
            self._decision_sequences[key] = max(stored, _get_sequence(item))
        else:
            _, stored = self.totals[item["partition_key"]["S"]].get(item["sort_key"]["S"], (None, 0))
        if "ConditionExpression" in request and stored > _get_sequence(item):
            return _build_error("ConditionalCheckFailedException")
        self._put_item(item)
        return Response(200, {})

    def _query_items(self, request):
        partition, low, high = (request["ExpressionAttributeValues"][n]["S"] for n in (":partition", ":low", ":high"))
        rows = self.totals.get(partition, {})
        keys = sorted((key for key in rows if low <= key <= high), reverse=True)[: request.get("Limit")]
        items = [
            {
                "partition_key": {"S": partition},
                "sort_key": {"S": key},
                "record": {"S": rows[key][0]},
                "sequence": {"N": str(rows[key][1])},
            }
            for key in keys
        ]
        return Response(200, {"Items": items})


class Langfuse(_FaultInjectionMixin, LoopbackServer):
    faults = ("down", "hanging")

    def __init__(self):
        super().__init__()
        self.verdicts = {}

    def serve(self, request, send):
        scores = orjson.loads(request.body)
        self.verdicts |= {score["traceId"]: score["value"] for score in scores if score["name"] == "streamproc.verdict"}
        send(Response(202, {}))


def _get_sequence(item):
    return int(item["sequence"]["N"]) if "sequence" in item else 0
