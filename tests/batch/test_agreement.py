"""The stream and file mode come to the same verdicts and totals. STREAMPROC_TEST_TRACES names other traces to try."""

import json
import os
from contextlib import ExitStack

import pytest

from streamproc import Evaluator, read_traces
from streamproc.settings import load_settings
from streamproc.store import open_store
from tests.support.bedrock_stub import make_varied_scores
from tests.support.otlp import CAPTURES
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.traces import make_trace

VOLATILE_FIELDS = ("received_at", "received_offset", "eval_timestamp")
VOLATILE_GROUP_FIELDS = ("sequence", "updated_at")


def index_verdicts(decisions):
    return {decision["trace_id"]: omit_fields(decision, VOLATILE_FIELDS) for decision in decisions}


def omit_fields(record, names):
    return {name: value for name, value in record.items() if name not in names}


def parse_rounded_json(text):
    """Sums of floats depend on their order."""
    return json.loads(text, parse_float=lambda number: round(float(number), 5))


def read_run_groups(settings, decisions):
    with open_store(settings.store) as store:
        groups = store.aggregates.get_run_groups(
            {(decision["run_group_id"], decision["policy_id"]) for decision in decisions}
        )
    for group in groups.values():
        group["versions"].sort(key=lambda version: (version["prompt_version"], version["model_version"]))
    return {
        key: parse_rounded_json(json.dumps(omit_fields(group, VOLATILE_GROUP_FIELDS))) for key, group in groups.items()
    }


@pytest.mark.apache_kafka
def test_topic_store_evaluate_and_python_api_yield_same_decisions(
    commands, kafka, dynamodb, namespace, stub, cli, sample, write_traces
):
    two_models = [trace | {"model_version": f"model-{number // 60}"} for number, trace in enumerate(sample[:120])]
    path = os.environ.get("STREAMPROC_TEST_TRACES") or write_traces(two_models)
    stub.respond = make_varied_scores
    (commands.directory / "policy.yaml").write_text("judge: {prompt_cache: false}")  # or costs depend on who asks first
    env = {
        "STREAMPROC_POLICY": str(commands.directory / "policy.yaml"),
        "STREAMPROC_JUDGE_SAMPLE_RATE": "1",
        "AWS_ENDPOINT_URL_DYNAMODB": dynamodb,
        "STREAMPROC_STORE": f"dynamodb://{namespace}streamed",
    }
    saving = env | {"STREAMPROC_STORE": "sqlite:///saved.db"}
    for _ in range(2):
        evaluated = [json.loads(line) for line in cli("evaluate", "--save", path, env=saving).stdout.splitlines()]
    saved_totals = parse_rounded_json(cli("stats", "--json", env=saving).stdout)
    saved_groups = read_run_groups(load_settings(saving), evaluated)
    assert {"PASS", "FAIL"} <= {decision["overall_status"] for decision in evaluated}

    with Evaluator(policy=env["STREAMPROC_POLICY"]) as evaluator:
        models = list(evaluator.evaluate_many(read_traces(path)))
    assert index_verdicts(model.model_dump(exclude_unset=True) for model in models) == index_verdicts(evaluated)

    with Pipeline(commands, kafka, namespace, **env) as pipeline, ExitStack() as cleanup:
        cleanup.enter_context(pytest.MonkeyPatch.context()).setenv("AWS_ENDPOINT_URL_DYNAMODB", dynamodb)
        store = cleanup.enter_context(open_store(pipeline.settings.store))
        cleanup.callback(store.teardown)
        pipeline.start_worker("gate", "judge", "groups", "store")
        cli("publish", path, env=commands.env)
        pipeline.wait_for_records("decisions", len(evaluated))
        assert index_verdicts(pipeline.read_values("decisions")) == index_verdicts(evaluated)

        wait_until(
            lambda: parse_rounded_json(cli("stats", "--json", env=env).stdout) == saved_totals, "equal totals", 90, 0.5
        )
        wait_until(lambda: read_run_groups(pipeline.settings, evaluated) == saved_groups, "equal run groups", 90, 0.5)
        wait_until(lambda: pipeline.is_drained("store", "decisions"), "the store role")
        histories = store.decisions.get_histories(index_verdicts(evaluated))
        assert index_verdicts(decision for (decision,) in histories.values()) == index_verdicts(evaluated)


@pytest.mark.apache_kafka
def test_publish_sends_valid_records_unchanged(commands, kafka, namespace, cli, write_traces):
    spaced = json.dumps(make_trace(trace_id="spaced")).encode()
    files = write_traces([spaced + b"\n", b"oops\n"]), CAPTURES / "otel-openai-v2-refund.pb"
    pipeline = Pipeline(commands, kafka, namespace)
    assert "streamproc setup" in cli("publish", *files, env=commands.env, check=False).stderr
    with pipeline:
        result = cli("publish", *files, env=commands.env, check=False)
        sent = {record.key(): record.value() for record in pipeline.read_records("raw-traces")}
    assert (result.returncode, result.stdout) == (2, f"published 2 traces to {namespace}raw-traces\n")
    assert "traces.jsonl:2: not JSON" in result.stderr
    assert (len(sent), sent[b"spaced"]) == (2, spaced)
