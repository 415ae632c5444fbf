"""`streamproc publish FILE...`"""

import argparse

from streamproc.batch.files import TraceFiles
from streamproc.cli.output import format_count
from streamproc.cli.trace_files import (
    FILES_HELP,
    add_all_errors_argument,
    get_exit_code,
    open_trace_files,
    track_progress,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES_HELP)
    add_all_errors_argument(parser)
    parser.epilog = (
        "Exits with 0 once the broker has acknowledged every record, and with 2 if any was bad or not delivered."
    )


def run(arguments: argparse.Namespace) -> int:
    with open_trace_files(arguments) as files:
        _publish_traces(files)
    return get_exit_code(files)


def _publish_traces(files: TraceFiles) -> None:
    from streamproc.kafka.admin import TopicAdmin
    from streamproc.kafka.cluster import KafkaClientFactory
    from streamproc.kafka.producer import BufferedProducer
    from streamproc.settings import load_settings

    cluster = KafkaClientFactory(load_settings())
    TopicAdmin(cluster).check_topics(["raw-traces"])
    producer, sent_count = BufferedProducer(cluster, {"linger.ms": 50}), 0
    for trace, _, body in track_progress(files, files):
        # Keyed by trace id, so that a correction is ordered after the original.
        producer.send_record("raw-traces", body, trace["trace_id"])
        sent_count += 1
    producer.flush_and_verify()
    print(f"published {format_count(sent_count, 'trace')} to {cluster.qualify_name('raw-traces')}")
