import pytest

from streamproc.settings import InvalidSettingError, load_settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STREAMPROC_PARTITIONS", "0"),
        ("STREAMPROC_NAMESPACE", "a b"),
        ("STREAMPROC_METRICS", "9464"),
        ("STREAMPROC_HTTP", "localhost:99999"),
        ("STREAMPROC_JUDGE_RPM", "0"),
        ("STREAMPROC_JUDGE_TPM", "nan"),
        ("STREAMPROC_JUDGE_SAMPLE_RATE", "1.5"),
        ("RETRIEVAL_MIN_SCORE", "70"),
        ("TOOL_TIMEOUT_MS", "5s"),
    ],
)
def test_invalid_setting_error_names_the_variable(name, value):
    with pytest.raises(InvalidSettingError, match=f"^{name}"):
        load_settings({name: value})


def test_empty_environment_values_give_loopback_defaults():
    settings = load_settings({"STREAMPROC_METRICS": ""})

    assert (str(settings.worker.metrics), str(settings.ingest.http)) == ("127.0.0.1:9464", "127.0.0.1:8080")
    assert (settings.kafka.bootstrap, settings.kafka.partitions) == ("localhost:9092", 12)


def test_invalid_setting_exits_worker_with_one_line_error(commands):
    result = commands.run("worker", env={"MAX_LATENCY_MS": "-1"}, check=False)

    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "MAX_LATENCY_MS" in result.stderr
