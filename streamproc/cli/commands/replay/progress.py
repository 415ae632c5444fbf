"""The progress bar of both replay modes."""

from collections.abc import Iterator

from confluent_kafka import Message
from tqdm import tqdm

from streamproc.cli.output import format_count, print_status
from streamproc.kafka.topic_reader import TopicReader


def read_batches_with_progress(reader: TopicReader) -> Iterator[list[Message]]:
    with tqdm(total=reader.record_count, unit=" records", leave=False, delay=0.5, disable=None) as bar:
        for batch in reader.read_batches():
            yield batch
            bar.update(len(batch))
    if reader.unreadable_count:
        count = format_count(reader.unreadable_count, "record")
        print_status(f"skipped {count} of {reader.name} in zstd batches that exceed 100 MB when decompressed")
