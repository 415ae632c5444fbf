import re
import subprocess
from pathlib import Path

import yaml

from scripts.chart import load_alert_rules
from scripts.references import get_exposed_name, get_metrics_by_module
from streamproc.kafka.topics import load_topic_definitions
from streamproc.pipeline.roles import ROLES, load_role
from tests.support.kubernetes import render_chart
from tests.support.services import ROOT, require_program

CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = {rule["alert"]: rule for rule in load_alert_rules()}


def run_promtool(*arguments):
    result = subprocess.run([require_program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_passes_every_case():
    run_promtool("test", "rules", CASES)


def test_cases_cover_each_alert_firing_and_inactive():
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    covered = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert covered == {(name, firing) for name in RULES for firing in (True, False)}


def test_rules_reference_existing_metrics_and_labels():
    labels = {
        get_exposed_name(metric): set(metric._labelnames)
        for metrics in get_metrics_by_module().values()
        for metric in metrics
    }
    for rule in RULES.values():
        selectors = re.findall(r"(streamproc_\w+)\{(.*?)\}", rule["expr"])
        grouping = {label for names in re.findall(r"by \((.*?)\)", rule["expr"]) for label in names.split(", ")}
        for name, matchers in selectors:
            assert grouping | set(re.findall(r"(\w+)[!=]", matchers)) <= labels[name] | {"job"}, rule["alert"]


def test_backlog_alert_threshold_is_half_the_minimum_retention():
    sources = [load_topic_definitions()[topic] for role in ROLES for topic in load_role(role).sources]
    shortest_days = min(topic.retention_days for topic in sources if topic.retention_days)
    assert RULES["StreamprocBacklogNearRetention"]["expr"].count(f"> {shortest_days / 2} * 86400") == 2


def test_the_runbook_has_an_entry_for_each_alert():
    assert re.findall(r"^## (Streamproc\w+)", (ROOT / "docs/operations/runbook.md").read_text(), re.MULTILINE) == list(
        RULES
    )


def test_chart_rules_are_valid_and_scoped_to_namespace(tmp_path):
    resources = render_chart({"prometheusRule": {"enabled": True, "disabled": ["StreamprocLagging"]}})
    (spec,) = (resource["spec"] for resource in resources if resource["kind"] == "PrometheusRule")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    run_promtool("check", "rules", tmp_path / "rules.yaml")
    rules = [rule for group in spec["groups"] for rule in group["rules"]]
    assert {rule["alert"] for rule in rules} == set(RULES) - {"StreamprocLagging"}
    assert all(rule["expr"].count("streamproc_") == rule["expr"].count('namespace="evals"') for rule in rules)
