"""`streamproc setup`"""

import argparse
from contextlib import closing

from streamproc.archive.archive import open_archive
from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.settings import load_settings
from streamproc.store import open_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", choices=["topics", "store"], help="create only the topics or only the store and archive"
    )
    parser.epilog = "Idempotent. The retention of an existing topic is not changed."


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings()
    if arguments.only != "store":
        for topic, outcome in (
            TopicAdmin(KafkaClientFactory(settings)).provision_topics(settings.kafka.partitions).items()
        ):
            print(f"topic {topic}: {outcome}")
    if arguments.only != "topics":
        with closing(open_store(settings.store)) as store:
            store.setup()
            store.erasures.load_key()
            print(f"store {settings.store.url}: ready")
            if archive := open_archive(store):
                archive.create_tables()
                print(f"archive {archive.url}: ready")
    return 0
