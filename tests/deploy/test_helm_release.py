"""The chart on a real kube-apiserver, with every rendered container run here against real servers."""

import pytest
import yaml
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support import otlp
from tests.support.deployment_checks import TOKENS, create_api_client, post_trace_and_get_status
from tests.support.kafka_tls import PASSWORD
from tests.support.kubernetes import CHART, ApiServer
from tests.support.loopback_server import LoopbackServer, Response
from tests.support.polling import wait_until
from tests.support.release import Release
from tests.support.s3 import BUCKET

pytestmark = pytest.mark.apache_kafka

PRODUCTION = CHART / "values-production.yaml"
KEDA, MONITORING, STRIMZI = "keda.sh/v1alpha1", "monitoring.coreos.com/v1", "kafka.strimzi.io/v1"
CUSTOM_KINDS = {
    KEDA: ("ScaledObject", "TriggerAuthentication"),
    MONITORING: ("ServiceMonitor", "PrometheusRule"),
    STRIMZI: ("KafkaTopic",),
}


class Collector(LoopbackServer):
    was_called = False

    def handle(self, request, send):
        self.was_called = True
        send(Response(200, b""))


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        server.start()
        for group, kinds in CUSTOM_KINDS.items():
            for kind in kinds:
                server.define_custom_resource(*group.split("/"), kind)
        yield server


@pytest.fixture
def release(api, namespace, commands, dynamodb, bedrock):
    commands.env["AWS_ENDPOINT_URL_DYNAMODB"] = dynamodb
    release = Release(api, f"{namespace}evals", commands)
    release.add_secret("streamproc-tokens", {"tokens": TOKENS})
    return release


def get_policy_checksums(release):
    templates = (workload["spec"]["template"] for workload in release.list_workloads().values())
    return {template["metadata"]["annotations"]["checksum/policy"] for template in templates}


def get_replica_counts(release):
    return {name: workload["spec"]["replicas"] for name, workload in release.list_workloads().items()}


def create_strimzi_topics(resources, bootstrap):
    specs = [resource["spec"] for resource in resources.values()]
    topics = [
        NewTopic(spec["topicName"], spec["partitions"], spec["replicas"], config=spec["config"]) for spec in specs
    ]
    admin = AdminClient({"bootstrap.servers": bootstrap})
    for creation in admin.create_topics(topics).values():
        creation.result()
    wait_until(lambda: {topic.topic for topic in topics} <= set(admin.list_topics(timeout=30).topics), "the topics")


def test_the_default_values_install_run_and_upgrade(release, kafka, namespace, commands):
    commands.env["HOME"] = commands.directory
    values = {"kafka": {"bootstrap": kafka, "namespace": namespace, "partitions": 2}, "aws": {"table": f"{namespace}t"}}
    release.apply_values("install", values)
    pods = release.start_pods()
    assert set(pods) == {"api", "assemble", "gate", "groups", "judge", "store"}
    with create_api_client(pods["api"].ports["http"]) as client:
        assert post_trace_and_get_status(client, "slow", total_latency_ms=9000) == "PASS"
    for pod in pods.values():
        pod.process.terminate()
    assert {name: pod.process.wait(60) for name, pod in pods.items()} == dict.fromkeys(pods, 0)
    # The root is read-only, so nothing may be written to the home or working directory.
    assert all(path.match("pod-*") or path.suffix in (".log", ".json") for path in commands.directory.iterdir())

    before = get_policy_checksums(release)
    release.apply_values("upgrade", values | {"policy": {"gates": {"max_latency_ms": 8000}}, "paused": True})
    assert not before & get_policy_checksums(release)
    assert get_replica_counts(release) == dict.fromkeys(pods, 0) | {"api": 2}


def test_the_production_values_install_run_and_upgrade(api, release, secure_kafka, namespace, commands, s3):
    commands.env["AWS_ENDPOINT_URL_S3"] = s3.meta.endpoint_url
    production = yaml.safe_load(PRODUCTION.read_text())
    release.add_secret(production["kafka"]["sasl"]["password"]["name"], {"password": PASSWORD})
    authority = (secure_kafka.directory / "ca.crt").read_text()
    release.add_secret(production["kafka"]["tls"]["ca"]["name"], {"ca.crt": authority})
    with Collector() as collector:
        values = {
            "kafka": {"bootstrap": secure_kafka.get_address("SASL"), "partitions": 2},
            "aws": {"table": f"{namespace}t", "archive": f"s3://{BUCKET}/{namespace}archive"},
            "roles": {"forward": {"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}}},
            "strimzi": {"replicas": 1},
        }
        release.apply_values("install", values, "--values", PRODUCTION)
        topics = release.list_resources(STRIMZI, "kafkatopics")
        create_strimzi_topics(topics, secure_kafka.bootstrap)
        pods = release.start_pods()
        assert set(release.list_resources(KEDA, "scaledobjects")) == set(pods) - {"api"}
        assert set(release.list_resources("apps/v1", "statefulsets")) == {"assemble", "groups", "judge"}
        with create_api_client(pods["api"].ports["http"]) as client:
            assert post_trace_and_get_status(client, otlp.TRACE_ID) == "PASS"
            assert (
                post_trace_and_get_status(client, "slow", total_latency_ms=9000) == "FAIL"
            )  # by the policy in the values
        wait_until(lambda: collector.was_called, "a forwarded decision")
    for pod in pods.values():
        pod.process.kill()

    api.patch_resource(
        release.build_path("apps/v1", "deployments/streamproc-gate/scale"), {"spec": {"replicas": 7}}
    )  # as KEDA does
    release.apply_values("upgrade", values | {"paused": True}, "--values", PRODUCTION)
    assert get_replica_counts(release)["gate"] == 7
    scalers = release.list_resources(KEDA, "scaledobjects").values()
    assert {scaler["metadata"]["annotations"]["autoscaling.keda.sh/paused-replicas"] for scaler in scalers} == {"0"}

    release.uninstall()
    assert not release.list_workloads()
    assert set(release.list_resources(STRIMZI, "kafkatopics")) == set(topics)
