"""Isolation for every test, and the servers that tests share.

STREAMPROC_TEST_KAFKA and STREAMPROC_TEST_DYNAMODB name servers that are already running, to save starting them.
"""

import contextlib
import gc
import os
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.dynamodb import can_run_dynalite, serve_dynalite, serve_moto
from tests.support.kafka import KafkaCluster, can_run_apache_kafka, run_embedded_broker
from tests.support.processes import Commands, reserve_refusing_address
from tests.support.s3 import serve_s3
from tests.support.services import build_isolated_environment, fail_in_ci, skip_or_fail_in_ci

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# Hypothesis samples the constants of imported modules, so examples would depend on test order. No public setting
# disables that, so pyproject.toml bounds its version.
providers._get_local_constants = lambda: providers._local_constants

gc.set_threshold(200_000, 10, 10)  # as the command does; a full collection scans every imported library

EXTERNAL_KAFKA = os.environ.get("STREAMPROC_TEST_KAFKA")
EXTERNAL_DYNAMODB = os.environ.get("STREAMPROC_TEST_DYNAMODB")
NO_KAFKA = "Apache Kafka needs Java 17 and Maven"
NO_DYNALITE = "dynalite needs Node and npm"
SETTING_PREFIXES = ("STREAMPROC_", "AWS_", "OPENAI_", "OTEL_", "LANGFUSE_", "PHOENIX_", "OPIK_")
GATE_LIMITS = ("TOOL_TIMEOUT_MS", "RETRIEVAL_MIN_SCORE", "MAX_LATENCY_MS", "MAX_OUTPUT_TOKENS")
SLOW_DIRECTORIES = ("chaos", "deploy", "pipeline", "quota", "replay", "runtime", "upgrade")
SERVICE_DIRECTORIES = ("chaos", "deploy")
SERVICE_FIXTURES = {"kafka", "dynamodb", "s3", "browser"}


def has_apache_kafka():
    return bool(EXTERNAL_KAFKA) or can_run_apache_kafka()


def has_dynalite():
    return bool(EXTERNAL_DYNAMODB) or can_run_dynalite()


def enter_session_context(config, context):
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    return stack.enter_context(context)


def pytest_configure(config):
    for name in list(os.environ):
        if name in GATE_LIMITS or (name.startswith(SETTING_PREFIXES) and not name.startswith("STREAMPROC_TEST_")):
            del os.environ[name]
    os.environ.update(build_isolated_environment(enter_session_context(config, reserve_refusing_address())))
    os.environ["STREAMPROC_DATA_DIR"] = enter_session_context(config, tempfile.TemporaryDirectory())


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Start one broker for all of xdist's workers, which inherit its address."""
    if not EXTERNAL_KAFKA and can_run_apache_kafka():
        directory = Path(enter_session_context(config, tempfile.TemporaryDirectory()))
        os.environ["STREAMPROC_TEST_KAFKA"] = enter_session_context(config, KafkaCluster(directory)).bootstrap


def needs_service(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        item.path.parent.name in SERVICE_DIRECTORIES
        or not SERVICE_FIXTURES.isdisjoint(item.fixturenames)
        or any(isinstance(value, str) and value == "dynamodb" for value in parameters)
        or any(marker.name in ("apache_kafka", "dynalite") for marker in item.iter_markers())
    )


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    """Apply the `service` marker, and run the slow tests first so that none runs alone at the end."""
    for item in filter(needs_service, items):
        item.add_marker("service")
    items.sort(key=lambda item: item.path.parent.name not in SLOW_DIRECTORIES)


def pytest_runtest_setup(item):
    if item.get_closest_marker("apache_kafka") and not has_apache_kafka():
        skip_or_fail_in_ci(NO_KAFKA)
    if item.get_closest_marker("dynalite") and not has_dynalite():
        skip_or_fail_in_ci(NO_DYNALITE)


def pytest_terminal_summary(terminalreporter):
    if not has_apache_kafka():
        terminalreporter.write_line(f"Skipped: {NO_KAFKA}. Tests that can do without it use the embedded broker.")
    if not has_dynalite():
        terminalreporter.write_line(f"Skipped: {NO_DYNALITE}. Tests that can do without it use moto.")


@pytest.fixture(autouse=True)
def _isolate_data_directory(monkeypatch):
    monkeypatch.setenv("STREAMPROC_DATA_DIR", tempfile.mkdtemp(dir=os.environ["STREAMPROC_DATA_DIR"]))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Bootstrap servers. Tests that the embedded broker cannot serve are marked `apache_kafka`."""
    if EXTERNAL_KAFKA:
        yield EXTERNAL_KAFKA
    elif can_run_apache_kafka():
        with KafkaCluster(tmp_path_factory.mktemp("kafka")) as cluster:
            yield cluster.bootstrap
    else:
        fail_in_ci(NO_KAFKA)
        with run_embedded_broker() as bootstrap:
            yield bootstrap


@pytest.fixture(scope="session")
def dynamodb(tmp_path_factory):
    """An endpoint URL. Tests that moto cannot serve are marked `serve_dynalite`."""
    if EXTERNAL_DYNAMODB:
        yield EXTERNAL_DYNAMODB
        return
    if not can_run_dynalite():
        fail_in_ci(NO_DYNALITE)
    with (serve_dynalite if can_run_dynalite() else serve_moto)(tmp_path_factory.mktemp("dynamodb")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A boto3 client of an S3 server that has the bucket `tests.support.s3.BUCKET`."""
    with serve_s3(tmp_path_factory.mktemp("s3")) as client:
        yield client


@pytest.fixture
def namespace():
    """A prefix for topics, consumer groups and tables that no other test has."""
    return f"test-{uuid.uuid4().hex[:10]}-"


@pytest.fixture
def commands(tmp_path):
    """Runs `streamproc ...`. Its processes are killed afterwards, and their output is shown if the test failed."""
    with Commands(tmp_path) as runner:
        yield runner
    for process in runner.started:
        print(f"--- {process.log_path}\n{process.output[-4000:]}")
