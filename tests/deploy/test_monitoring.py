"""A real Prometheus scrapes a running pipeline. Grafana is not run: its queries are."""

import itertools
import json
import re
import time

import pytest

from streamproc.demo.sample import generate_sample_traces
from tests.support.bedrock_stub import make_scores
from tests.support.deployment_checks import TOKENS, create_api_client
from tests.support.kubernetes import CHART
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.processes import reserve_ports
from tests.support.prometheus import Prometheus
from tests.support.services import require_program
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka

GRAFANA_VARIABLES = {"$namespace": ".*", "$__rate_interval": "5m", "$__range": "1h"}
SETTINGS = {
    "STREAMPROC_TOKENS": TOKENS,
    "STREAMPROC_ARCHIVE_FLUSH_S": "1",
    "STREAMPROC_JUDGE_SAMPLE_RATE": "1",
    "STREAMPROC_JUDGE_DAILY_BUDGET_USD": "1000",
    "STREAMPROC_JUDGE_RPM": "100000",
    "STREAMPROC_JUDGE_TPM": "100000000",
}


def list_dashboard_targets():
    dashboards = [json.loads(path.read_text()) for path in (CHART / "files" / "dashboards").iterdir()]
    assert len(dashboards) == 3
    return {panel["title"]: panel["targets"][0] for dashboard in dashboards for panel in dashboard["panels"]}


def has_data(prometheus, target):
    """Whether it has series, each with the labels that its legend shows."""
    series = prometheus.run_query(re.sub(r"\$\w+", lambda variable: GRAFANA_VARIABLES[variable[0]], target["expr"]))
    legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
    return series and all(legend <= labels.keys() for labels, _ in series)


def test_every_dashboard_query_returns_data_and_every_rule_evaluates(commands, kafka, namespace, bedrock, tmp_path):
    require_program("prometheus")
    varying_scores = itertools.cycle([0.9, 0.9, 0.9, 0.9, 0.2])  # some traces pass, and some go to review
    bedrock.respond = lambda body: make_scores(body, next(varying_scores))
    http_port, *metrics_ports = reserve_ports(3)
    worker_metrics, api_metrics = ({"STREAMPROC_METRICS": f"127.0.0.1:{port}"} for port in metrics_ports)
    with (
        Pipeline(commands, kafka, namespace, **SETTINGS) as pipeline,
        Prometheus(tmp_path, metrics_ports) as prometheus,
    ):
        api = commands.start("api", env=api_metrics | {"STREAMPROC_HTTP": f"127.0.0.1:{http_port}"})
        # Pass rates are read from the store at start, and then only once a minute.
        history = "\n".join(
            json.dumps(trace | {"application": "shop", "trace_id": f"{trace['trace_id']}-{age_days}"})
            for age_days in range(3)  # drift needs earlier days
            for trace in generate_sample_traces(time.time() - age_days * 86_400)
        )
        commands.run("evaluate", "--judge", "local", "--save", "-", stdin=history)
        pipeline.start_worker(**worker_metrics)
        api.wait_for_port(http_port)
        prometheus.wait_until_ready()
        empty, numbers = list_dashboard_targets(), itertools.count()

        def has_data_for_all_queries():
            client.post("/traces", json=make_trace(final_response=f"Say {next(numbers)}.")).raise_for_status()
            pipeline.send_records([b"not JSON", make_trace(total_latency_ms=60_000)])
            for title in [title for title, target in empty.items() if has_data(prometheus, target)]:
                del empty[title]
            return not empty

        with create_api_client(http_port) as client:
            try:
                wait_until(has_data_for_all_queries, timeout_s=120, interval_s=0.5)
            except TimeoutError:
                pytest.fail(f"no data for {list(empty)}")

        def list_firing_alerts():
            return {rule["name"] for rule in prometheus.list_rules() if rule["state"] == "firing"}

        assert wait_until(list_firing_alerts, "an alert") == {"StreamprocDeadLetters"}
        assert {rule["health"] for rule in prometheus.list_rules()} == {"ok"}
