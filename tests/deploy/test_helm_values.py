"""Rendering and validation of the chart's values."""

import pytest
import yaml

from streamproc.pipeline.roles import ROLES, load_role
from streamproc.pipeline.worker import STOP_TIMEOUT_S
from streamproc.settings import load_settings
from tests.support.kubernetes import CHART, render_chart
from tests.support.services import ROOT

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
PRODUCTION = yaml.safe_load((CHART / "values-production.yaml").read_text())


def filter_by_kind(resources, *kinds):
    return [resource for resource in resources if resource["kind"] in kinds]


def get_gate_environment(resources):
    (gate,) = (
        workload
        for workload in filter_by_kind(resources, "Deployment")
        if workload["metadata"]["name"].endswith("-gate")
    )
    return {
        variable["name"]: variable.get("value") for variable in gate["spec"]["template"]["spec"]["containers"][0]["env"]
    }


@pytest.fixture(scope="module")
def production():
    return render_chart(PRODUCTION)


def test_every_role_has_values_and_a_volume_if_it_has_a_table():
    declared = yaml.safe_load((CHART / "files" / "declared.yaml").read_text())["topics"]
    has_volume = {name: "stateSize" in role for name, role in DEFAULTS["roles"].items()}
    assert has_volume == {name: f"{name}-changelog" in declared for name in ROLES}


def test_grace_period_exceeds_stop_timeout():
    assert DEFAULTS["terminationGracePeriodSeconds"] > STOP_TIMEOUT_S


def test_the_production_values_use_every_template(production):
    kinds = {line.split()[1] for path in CHART.glob("templates/*.yaml") for line in path.open() if line[:5] == "kind:"}
    assert {resource["kind"] for resource in production} == kinds - {"{{"} | {"Deployment", "StatefulSet"}


def test_keda_triggers_match_role_group_and_sources(production):
    for scaler in filter_by_kind(production, "ScaledObject"):
        role = scaler["spec"]["scaleTargetRef"]["name"].rpartition("-")[2]
        watched = [
            (trigger["metadata"]["consumerGroup"], trigger["metadata"]["topic"])
            for trigger in scaler["spec"]["triggers"]
        ]
        group = "forward-otlp" if role == "forward" else role
        assert watched == [(f"evals.{group}", f"evals.{topic}") for topic in load_role(role).sources]


def test_every_selector_matches_a_resource(production):
    pods = [
        workload["spec"]["template"]["metadata"]["labels"]
        for workload in filter_by_kind(production, "Deployment", "StatefulSet")
    ]
    services = [service["metadata"]["labels"] for service in filter_by_kind(production, "Service")]
    for resource in filter_by_kind(production, "Service", "PodDisruptionBudget", "ServiceMonitor"):
        selector = resource["spec"]["selector"]
        candidates = services if resource["kind"] == "ServiceMonitor" else pods
        assert any(selector.get("matchLabels", selector).items() <= labels.items() for labels in candidates)


def test_the_values_in_the_docs_render():
    example = (ROOT / "docs/operations/deploying.md").read_text().partition("```yaml")[2].partition("```")[0]
    assert get_gate_environment(render_chart(yaml.safe_load(example)))["STREAMPROC_KAFKA_SASL"] == "scram-sha-512"


def test_a_port_with_no_peers_is_closed():
    (policy,) = filter_by_kind(render_chart({"networkPolicy": {"enabled": True, "apiFrom": []}}), "NetworkPolicy")
    assert [rule["ports"] for rule in policy["spec"]["ingress"]] == [[{"port": "metrics"}]]


def test_numeric_env_values_render_unchanged():
    environment = get_gate_environment(render_chart({"env": {"MAX_LATENCY_MS": 2_000_000, "RETRIEVAL_MIN_SCORE": 0}}))
    policy = load_settings(environment).policy
    assert (policy.max_latency_ms, policy.retrieval_min_score) == (2_000_000, 0)


def test_msk_iam_needs_no_secret_and_is_encrypted():
    resources = render_chart({"kafka": {"sasl": {"mechanism": "msk-iam"}}, "keda": {"enabled": True}})
    security = load_settings(get_gate_environment(resources)).kafka_security
    assert (security.sasl, security.encrypted) == ("msk-iam", True)
    assert filter_by_kind(resources, "TriggerAuthentication")[0]["spec"]["podIdentity"] == {"provider": "aws"}


def test_mutual_tls_passes_client_secret_to_pods_and_keda():
    resources = render_chart({"kafka": {"tls": {"clientSecret": "mine"}}, "keda": {"enabled": True}})
    assert get_gate_environment(resources)["STREAMPROC_KAFKA_KEY_FILE"] == "/etc/streamproc/kafka-client/tls.key"
    references = filter_by_kind(resources, "TriggerAuthentication")[0]["spec"]["secretTargetRef"]
    assert {(reference["parameter"], reference["name"]) for reference in references} == {
        ("cert", "mine"),
        ("key", "mine"),
    }


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"kafka": {"bootstap": "kafka:9092"}}, "bootstap"),
        ({"roles": {"gates": {"replicas": 3}}}, "gates"),
        ({"kafka": {"sasl": {"mechanism": "plain"}}}, "username"),
        ({"env": {"STREAMPROC_JUGDE": "local"}}, "STREAMPROC_JUGDE is not a setting"),
        ({"env": {"STREAMPROC_KAFKA": "other:9092"}}, "STREAMPROC_KAFKA is set by the chart"),
        ({"env": {"OPENAI_API_KEY": "hunter2"}}, "OPENAI_API_KEY is a secret"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "hunter2"}}, "AWS_SECRET_ACCESS_KEY is a secret"),
        ({"roles": {"forward": {"enabled": True}}}, "roles.forward.destinations"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"strimzi": {"enabled": True}}, "strimzi.cluster"),
        ({"prometheusRule": {"disabled": ["StreamprocLaging"]}}, "prometheusRule"),
    ],
)
def test_invalid_value_error_names_the_key(values, expected_message):
    error = render_chart(values, check=False)
    assert expected_message in error
    assert "hunter2" not in error


def test_role_session_name_is_constant_unless_overridden(production):
    assert get_gate_environment(production)["AWS_ROLE_SESSION_NAME"] == "streamproc"
    overridden = render_chart(PRODUCTION | {"env": {"AWS_ROLE_SESSION_NAME": "evals"}})
    assert get_gate_environment(overridden)["AWS_ROLE_SESSION_NAME"] == "evals"


def test_production_ingress_accepts_the_largest_request(production):
    (ingress,) = filter_by_kind(production, "Ingress")
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-body-size"] == "16m"
