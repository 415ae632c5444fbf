"""DynamoDB-specific behaviour. A scripted server produces the errors that dynalite cannot."""

from collections import Counter

import orjson
import pytest
from botocore import xform_name
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from streamproc.common.retry import RetryPolicy
from streamproc.settings.store import StoreSettings
from streamproc.store import StoreUnavailable, layout, open_store
from streamproc.store.backends import dynamodb_writer
from streamproc.store.backends.dynamodb_tables import build_table_definitions
from tests.support.loopback_server import LoopbackServer, Response
from tests.support.processes import reserve_refusing_address
from tests.support.stores import pair_with_json
from tests.support.traces import make_decision

TABLE = "decisions"
DEFINITIONS = {
    definition["TableName"]: definition | {"TableStatus": "ACTIVE"} for definition in build_table_definitions(TABLE)
}


def make_error(code, status=400):
    return Response(status, {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": "scripted"})


class ScriptedDynamoDB(LoopbackServer):
    """`process_items(items)` returns the unprocessed items of a batch, or a response."""

    def __init__(self):
        super().__init__()
        self.requests, self.batches, self.written, self.expiry = [], [], [], {}
        self.process_items = lambda items: []
        self.put_responses = []

    def handle(self, request, send):
        self.requests.append(request)
        response = getattr(self, xform_name(request.headers["x-amz-target"].split(".")[1]))(orjson.loads(request.body))
        send(response if isinstance(response, Response) else Response(200, response))

    def batch_write_item(self, body):
        [(table, items)] = body["RequestItems"].items()
        if table != TABLE:
            return {"UnprocessedItems": {}}
        self.batches.append(len(items))
        unprocessed = self.process_items(items)
        if isinstance(unprocessed, Response):
            return unprocessed
        self.written += [item["PutRequest"]["Item"] for item in items if item not in unprocessed]
        return {"UnprocessedItems": {table: unprocessed} if unprocessed else {}}

    def query(self, body):
        return {"Items": []}

    def put_item(self, body):
        return self.put_responses.pop(0)

    def describe_table(self, body):
        return {"Table": DEFINITIONS[body["TableName"]]}

    def describe_time_to_live(self, body):
        status = "ENABLED" if body["TableName"] in self.expiry else "DISABLED"
        return {"TimeToLiveDescription": {"TimeToLiveStatus": status}}

    def update_time_to_live(self, body):
        if body["TableName"] in self.expiry:
            return make_error("ValidationException")
        self.expiry[body["TableName"]] = body["TimeToLiveSpecification"]
        return {}

    @property
    def trace_ids(self):
        return sorted(item["trace_id"]["S"] for item in self.written)


@pytest.fixture
def server(monkeypatch):
    with ScriptedDynamoDB() as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", started.url)
        yield started


@pytest.fixture
def scripted_store(server, clock):
    with open_store(StoreSettings(url=f"dynamodb://{TABLE}"), clock) as opened:
        yield opened


def make_trace_ids(count):
    return [f"t{number:04}" for number in range(count)]


def make_records(count, status="PASS"):
    template = make_decision(status)
    return pair_with_json(template | {"trace_id": trace_id} for trace_id in make_trace_ids(count))


def test_put_decisions_sends_full_batches_with_documented_attributes(server, scripted_store, clock):
    assert scripted_store.decisions.put_decisions(make_records(110)) == []
    assert sorted(server.batches) == [10, 25, 25, 25, 25]
    item = server.written[0]
    assert {"trace_id", "status", "eval_timestamp", "prompt_version", "model_version"} < item.keys()
    assert orjson.loads(item["full_decision"]["S"])["overall_status"] == item["status"]["S"] == "PASS"
    assert item["expires_at"] == {"N": str(int(clock.now) + 90 * 86_400)}


def test_only_unprocessed_items_are_resent(server, scripted_store):
    server.process_items = lambda items: items[10:]
    assert scripted_store.decisions.put_decisions(make_records(25)) == []
    assert server.batches == [25, 15, 5]
    assert server.trace_ids == make_trace_ids(25)


def test_transient_error_is_retried(server, scripted_store):
    errors = [make_error("ProvisionedThroughputExceededException"), make_error("InternalServerError", 500)]
    server.process_items = lambda items: errors.pop() if errors else []
    assert scripted_store.decisions.put_decisions(make_records(3)) == []
    assert server.trace_ids == make_trace_ids(3)


@pytest.mark.parametrize(
    ("process_items", "cause"),
    [
        (lambda items: items, "throttled"),
        (lambda items: make_error("AccessDeniedException"), "grant the action"),
        (lambda items: make_error("ResourceNotFoundException"), "streamproc setup"),
        (lambda items: Response(200, b"<html>Sign in</html>"), "not DynamoDB's"),
        (lambda items: Response(200, {}), "not DynamoDB's"),
        (lambda items: Response(403, b"<html>Blocked</html>"), "HTTP 403"),
        (lambda items: make_error("InternalServerError", 500), "InternalServerError"),
    ],
)
def test_persistent_error_raises_store_unavailable(server, scripted_store, process_items, cause):
    server.process_items = process_items
    with pytest.raises(StoreUnavailable, match=cause):
        scripted_store.decisions.put_decisions(make_records(30))


def test_writes_continue_while_every_attempt_makes_progress(server, scripted_store, monkeypatch):
    monkeypatch.setattr(dynamodb_writer, "_RETRY_POLICY", RetryPolicy(0, 0))
    server.process_items = lambda items: items[1:]
    assert scripted_store.decisions.put_decisions(make_records(25)) == []
    assert server.trace_ids == make_trace_ids(25)


def test_put_to_unreachable_endpoint_raises_store_unavailable(monkeypatch):
    with reserve_refusing_address() as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", f"http://{address}")
        with (
            open_store(StoreSettings(url=f"dynamodb://{TABLE}")) as store,
            pytest.raises(StoreUnavailable, match="cannot connect to DynamoDB"),
        ):
            store.decisions.put_decisions(make_records(30, "UNJUDGED"))  # a verdict would first read the tombstones


@pytest.mark.parametrize(("response", "expected"), [({}, True), (make_error("ConditionalCheckFailedException"), False)])
def test_claim_review_returns_condition_result_after_throttling(server, scripted_store, response, expected):
    server.put_responses = [make_error("ThrottlingException"), response]
    assert scripted_store.reviews.claim_review(make_decision()) is expected


@pytest.mark.parametrize("response", [make_error("ValidationException"), Response(200, b"<html>Sign in</html>")])
def test_claim_review_raises_on_any_other_response(server, scripted_store, response):
    server.put_responses = [response]
    with pytest.raises(StoreUnavailable, match="PutItem on decisions failed"):
        scripted_store.reviews.claim_review(make_decision())


def test_error_stops_remaining_batches(server, scripted_store):
    server.process_items = lambda items: make_error("AccessDeniedException")
    with pytest.raises(StoreUnavailable):
        scripted_store.decisions.put_decisions(make_records(5000))
    assert len(server.batches) < 100


def test_invalid_item_is_isolated_by_bisection(server, scripted_store):
    server.process_items = lambda items: make_error("ValidationException") if b'"t0031"' in orjson.dumps(items) else []
    assert [item.index for item in scripted_store.decisions.put_decisions(make_records(60))] == [31]
    assert server.trace_ids == [trace_id for trace_id in make_trace_ids(60) if trace_id != "t0031"]


@pytest.mark.parametrize("status", ["UNJUDGED", "PASS", "FAIL", "REVIEW"])
def test_decisions_in_one_second_spread_over_index_shards(server, scripted_store, status):
    scripted_store.decisions.put_decisions(make_records(1600, status))
    max_shard_size = max(Counter(item["list_id"]["S"] for item in server.written).values())
    assert max_shard_size < 1.3 * 1600 / (16 if status == "UNJUDGED" else 4)


def test_run_pointers_are_limited_per_group():
    assert (
        len(
            layout.limit_pointers_per_group(layout.build_run_pointer(0, decision) for decision, _ in make_records(2000))
        )
        == 100
    )


def test_setup_enables_ttl_once_for_both_tables(server, scripted_store):
    scripted_store.setup()
    scripted_store.setup()
    assert server.expiry == {name: {"Enabled": True, "AttributeName": "expires_at"} for name in DEFINITIONS}


@pytest.mark.parametrize("token", [None, "a/session+token="])
def test_batch_write_signature_matches_botocore(server, monkeypatch, token):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "se/cret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", token or "")
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    with open_store(StoreSettings(url=f"dynamodb://{TABLE}")) as store:
        store.decisions.put_decisions(make_records(2, "UNJUDGED"))
    [sent_request] = server.requests
    assert "amz-sdk-invocation-id" not in sent_request.headers, "the request was sent through boto3"
    assert sent_request.headers.get("x-amz-security-token") == token
    signed = {
        name: value for name, value in sent_request.headers.items() if name.startswith(("x-amz-", "content-type"))
    }
    request = AWSRequest("POST", server.url + sent_request.path, signed, sent_request.body)
    request.context["timestamp"] = sent_request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("key", "se/cret", token), "dynamodb", "eu-west-2")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    signer._inject_signature_to_request(request, signature)
    assert sent_request.headers["authorization"] == request.headers["Authorization"]
