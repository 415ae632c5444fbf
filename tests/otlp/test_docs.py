"""The Collector configurations in docs/guides/opentelemetry.md lose no batch to a size limit."""

import yaml

from streamproc.kafka.topics import MAX_RECORD_BYTES
from streamproc.web.asgi_request import MAX_BODY_BYTES
from tests.support.docs import read_code_blocks

SPAN_BYTES = 24_000 / 9  # of a recorded LangChain run
SDK_BATCH_SPANS = 512


def load_configuration(exporter):
    configurations = map(yaml.safe_load, read_code_blocks("guides/opentelemetry.md", "yaml"))
    return next(configuration for configuration in configurations if exporter in configuration.get("exporters", {}))


def test_kafka_exporter_accepts_a_full_batch_and_waits_for_all_replicas():
    exporter = load_configuration("kafka")["exporters"]["kafka"]
    assert SDK_BATCH_SPANS * SPAN_BYTES < exporter["producer"]["max_message_bytes"] <= MAX_RECORD_BYTES
    assert (exporter["producer"]["required_acks"], exporter["partition_traces_by_id"]) == (-1, True)


def test_http_batches_fit_the_body_limit():
    configuration = load_configuration("otlphttp")
    assert 0 < configuration["processors"]["batch"]["send_batch_max_size"] * SPAN_BYTES < MAX_BODY_BYTES
    assert all("batch" in pipeline["processors"] for pipeline in configuration["service"]["pipelines"].values())
