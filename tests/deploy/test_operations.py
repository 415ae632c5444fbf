"""The procedures of docs/operations/operations.md that are not the chart's."""

import json

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support.pipeline import PARTITIONS, Pipeline
from tests.support.polling import wait_until
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka

ROLES = ("gate", "groups", "store")


def test_totals_survive_adding_raw_partitions_and_changing_namespace(commands, kafka, namespace):
    def wait_for_total(count):
        def read_trace_count():
            return sum(row["traces"] for row in json.loads(commands.run("stats", "--json").stdout)["rows"])

        wait_until(lambda: read_trace_count() == count, f"a total of {count}")

    with Pipeline(commands, kafka, namespace) as old:
        admin, topic = old.cluster.create_admin_client(), old.cluster.qualify_name("raw-traces")
        admin.create_partitions([NewPartitions(topic, 2 * PARTITIONS)])[topic].result()
        commands.run("setup")  # as the next upgrade does
        old.send_records([make_trace(trace_id="old")], partition=2 * PARTITIONS - 1)
        old.start_worker(*ROLES)
        wait_for_total(1)
    with Pipeline(commands, kafka, f"{namespace}new-", STREAMPROC_PARTITIONS=str(2 * PARTITIONS)) as new:
        new.send_records([make_trace(trace_id="new")])
        new.start_worker(*ROLES)
        wait_for_total(2)
