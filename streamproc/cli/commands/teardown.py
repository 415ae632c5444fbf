"""`streamproc teardown`"""

import argparse
import sys
from contextlib import closing

from streamproc.archive.archive import open_archive
from streamproc.common.errors import StreamprocError
from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.settings import load_settings
from streamproc.store import open_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    parser.add_argument("--keep-store", action="store_true", help="remove only the topics, and keep the decisions")


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings()
    cluster = KafkaClientFactory(settings)
    if not arguments.yes:
        deletion_targets = f"the topics of namespace {cluster.namespace!r} on {cluster.bootstrap}"
        _confirm_deletion(
            deletion_targets
            if arguments.keep_store
            else f"{deletion_targets} and all decisions in {settings.store.url}"
            + (f" and all traces in {url}" if (url := settings.store.archive_url) else "")
        )
    for topic in TopicAdmin(cluster).delete_topics():
        print(f"topic {topic}: removed")
    if not arguments.keep_store:
        with closing(open_store(settings.store)) as store:
            if archive := open_archive(store):
                archive.delete_tables()
                print(f"archive {archive.url}: removed")
            store.teardown()
        print(f"store {settings.store.url}: removed")
    return 0


def _confirm_deletion(deletion_targets: str) -> None:
    print(f"This deletes {deletion_targets}. Type yes to continue: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() != "yes":
        raise StreamprocError("nothing was removed; type yes, or pass --yes")
