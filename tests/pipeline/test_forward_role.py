"""From `decisions` to the destinations."""

import pytest

from tests.support.destinations import Destinations
from tests.support.loopback_server import Response
from tests.support.pipeline import read_metric
from tests.support.polling import wait_until
from tests.support.traces import make_decision, make_trace

pytestmark = pytest.mark.apache_kafka
IDS = {f"{number:032x}" for number in range(1, 201)}


def test_unavailable_destination_blocks_no_other_and_catches_up(pipeline):
    def get_received_ids(name):
        return {score["trace_id"] for score in list(server.received[name])}

    with Destinations() as server:
        server.overrides["langfuse"] = lambda _: Response(503, {})
        env = server.env | {"STREAMPROC_FORWARD": "langfuse,phoenix"}
        worker = pipeline.start_worker("gate", "forward", **env)
        pipeline.send_records([b"not a decision", make_decision("UNJUDGED", trace_id="ab" * 16)], "decisions")
        pipeline.send_records(make_trace(trace_id=trace_id, final_response="") for trace_id in IDS)
        wait_until(lambda: pipeline.is_drained("forward-phoenix", "decisions") and get_received_ids("phoenix") == IDS)
        wait_until(lambda: read_metric(worker, "streamproc_forward_failures_total", destination="langfuse"))
        assert read_metric(worker, "streamproc_forwarded_scores_total", destination="phoenix", outcome="sent") == len(
            IDS
        )
        assert not pipeline.is_drained("forward-langfuse", "decisions")
        assert worker.stop() == 0

        server.overrides.clear()
        pipeline.start_worker("forward", **env)
        wait_until(lambda: get_received_ids("langfuse") == IDS, "Langfuse to catch up")
        assert len(server.received["phoenix"]) == len(IDS)
        assert {dict(dead_letter.headers())["reason"] for dead_letter in pipeline.read_records("dead-letters")} == {
            b"invalid_record"
        }


def test_first_rejected_scores_stay_uncommitted_until_one_is_accepted(pipeline):
    valid_id, invalid_id, later_id = sorted(IDS)[:3]
    with Destinations() as server:
        server.overrides["phoenix"] = lambda _: Response(422, {})
        pipeline.send_records([make_decision(trace_id=valid_id), make_decision(trace_id=invalid_id)], "decisions")
        worker = pipeline.start_worker("forward", STREAMPROC_FORWARD="phoenix", **server.env)
        wait_until(lambda: read_metric(worker, "streamproc_forward_failures_total"), "the rejection")
        assert worker.stop() == 0
        assert pipeline.get_committed_count("forward-phoenix", "decisions") == 0

        worker = pipeline.start_worker("forward", STREAMPROC_FORWARD="phoenix", **server.env)
        wait_until(lambda: read_metric(worker, "streamproc_forward_failures_total"), "the second rejection")
        server.overrides["phoenix"] = lambda body: invalid_id.encode() in body and Response(422, {})
        pipeline.send_records([make_decision(trace_id=later_id)], "decisions")
        wait_until(lambda: pipeline.is_drained("forward-phoenix", "decisions"), "the commit")
        assert {score["trace_id"] for score in server.received["phoenix"]} == {valid_id, later_id}
        assert read_metric(worker, "streamproc_forwarded_scores_total", outcome="refused") == 3


@pytest.mark.parametrize(("destinations", "message"), [("", "STREAMPROC_FORWARD"), ("opik", "OPIK_URL_OVERRIDE")])
def test_missing_destination_setting_fails_start_up(commands, destinations, message):
    env = {"STREAMPROC_FORWARD": destinations, "OPIK_URL_OVERRIDE": ""}
    result = commands.run("worker", "forward", env=env, check=False)
    assert (result.returncode, message in result.stderr) == (2, True)
