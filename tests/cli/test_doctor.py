import pytest

from streamproc.kafka import admin
from tests.support.bedrock_stub import Error
from tests.support.openai_stub import OpenAIStub, make_error_response
from tests.support.pipeline import Pipeline
from tests.support.processes import reserve_refusing_address

SECRET = "hunter2-opensesame"


@pytest.fixture
def run_doctor(cli, monkeypatch):
    """Run `doctor` with Kafka and the store unavailable, unless `env` overrides them."""
    monkeypatch.setattr(admin, "_CONNECT_TIMEOUT_S", 0)
    with reserve_refusing_address() as refusing_address:
        default_env = {
            "STREAMPROC_KAFKA": refusing_address,
            "STREAMPROC_STORE": "sqlite:///absent.db",
            "STREAMPROC_JUDGE": "local",
        }
        yield lambda **env: cli("doctor", env=default_env | env, check=False)


def parse_outcomes(result):
    return {line.split()[1]: line.split()[0] for line in result.stdout.splitlines()}


@pytest.mark.apache_kafka
def test_doctor_passes_after_setup(commands, kafka, namespace, cli, stub):
    with Pipeline(commands, kafka, namespace, STREAMPROC_JUDGE_SAMPLE_RATE="1"):
        result = cli("doctor", env=commands.env)
    assert parse_outcomes(result) == {"kafka": "ok", "store": "ok", "judge": "ok"}
    assert stub.stats["calls"] == 1


def test_doctor_reports_every_failure_without_creating_store(run_doctor, stub, tmp_path):
    stub.enqueue_responses(Error("AccessDeniedException"))
    result = run_doctor(STREAMPROC_JUDGE="")
    assert (result.returncode, parse_outcomes(result)) == (2, {"kafka": "FAILED", "store": "FAILED", "judge": "FAILED"})
    kafka, store, judge = result.stdout.splitlines()
    assert "STREAMPROC_KAFKA" in kafka
    assert "streamproc setup" in store
    assert "AccessDeniedException" in judge
    assert not (tmp_path / "absent.db").exists()


def test_doctor_redacts_secret_echoed_by_server(run_doctor):
    with (
        OpenAIStub(respond=lambda body: make_error_response(400, f"Bad key {SECRET}.")) as server,
        reserve_refusing_address() as refusing_address,
    ):
        result = run_doctor(
            STREAMPROC_JUDGE="openai:some-model",
            OPENAI_BASE_URL=server.base_url.replace("//", f"//me:url-{SECRET[::-1]}@"),
            OPENAI_API_KEY=SECRET,
            STREAMPROC_KAFKA_SASL="plain",
            STREAMPROC_KAFKA_USERNAME="me",
            STREAMPROC_KAFKA_PASSWORD=SECRET,
            STREAMPROC_STORE="dynamodb://decisions",
            AWS_ENDPOINT_URL_DYNAMODB=f"http://me:url-{SECRET[::-1]}@{refusing_address}",
            AWS_SECRET_ACCESS_KEY=SECRET,
        )
    assert set(parse_outcomes(result).values()) == {"FAILED"}
    assert "Bad key" in result.stdout
    assert SECRET not in result.stdout + result.stderr
    assert SECRET[::-1] not in result.stdout + result.stderr
