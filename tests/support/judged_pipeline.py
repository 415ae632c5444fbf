"""A pipeline whose judge is the Bedrock stub."""

import pytest

from tests.support.bedrock_stub import BedrockStub
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.traces import make_job, make_trace


class JudgedPipeline(Pipeline):
    def __init__(self, commands, kafka, namespace, stub):
        self.stub = stub
        super().__init__(
            commands,
            kafka,
            namespace,
            AWS_ENDPOINT_URL_BEDROCK_RUNTIME=stub.url,
            STREAMPROC_JUDGE_SAMPLE_RATE="1",
            STREAMPROC_JUDGE_RPM="1000000",
            STREAMPROC_JUDGE_TPM="1000000000",
        )

    def send_jobs(self, trace_ids, **fields):
        jobs = [
            make_job(trace_id=name, run_group_id=name, final_response=f"Say {name}.", **fields) for name in trace_ids
        ]
        self.send_records(jobs, "judge-jobs")
        return jobs

    def wait_for_decisions(self, count):
        """All decisions, once there are at least `count`."""
        return wait_until(
            lambda: len(decisions := self.read_values("decisions")) >= count and decisions, f"{count} decisions"
        )


@pytest.fixture
def judged_pipeline(commands, kafka, namespace):
    with BedrockStub() as stub, JudgedPipeline(commands, kafka, namespace, stub) as pipeline:
        yield pipeline


def make_trace_ids(count, prefix="t"):
    return [f"{prefix}{number}" for number in range(count)]


def make_traces(trace_ids, **fields):
    return [make_trace(trace_id=name, run_group_id=name, final_response=f"Say {name}.") | fields for name in trace_ids]


def get_outcomes(decisions):
    """Map each trace id to the status and reasons of its last decision."""
    return {decision["trace_id"]: (decision["overall_status"], *decision["reasons"]) for decision in decisions}
