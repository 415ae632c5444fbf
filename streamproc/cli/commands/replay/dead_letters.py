"""`streamproc replay --dead-letters`"""

import argparse
import sys
from contextlib import closing

import orjson

from streamproc.cli.commands.replay.progress import read_batches_with_progress
from streamproc.cli.output import format_count, print_status
from streamproc.common.escaping import escape_line
from streamproc.core.contracts.records import format_time
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.kafka.topic_reader import TopicReader
from streamproc.replay.dead_letters import RE_DRIVEN, DeadLetter, DeadLetterReplay, read_pending_dead_letters
from streamproc.settings import load_settings
from streamproc.store import open_store


def replay_dead_letters(arguments: argparse.Namespace) -> int:
    settings = load_settings()
    cluster = KafkaClientFactory(settings)
    is_live = not (arguments.trial or arguments.dry_run)
    with closing(TopicReader(cluster, "dead-letters", arguments.since)) as reader, open_store(settings.store) as store:
        replay = DeadLetterReplay(cluster, store, BufferedProducer(cluster) if is_live else None)
        for dead_letters in read_pending_dead_letters(
            cluster, read_batches_with_progress(reader), arguments.until, arguments.reason or ()
        ):
            replay.redrive_batch(dead_letters)
            if arguments.trial:
                sys.stdout.buffer.writelines(map(_to_json_line, dead_letters))
    outcomes, total = replay.outcomes, replay.outcomes.total()
    verb = "re-driven" if is_live else "would be re-driven"
    print_status(f"{format_count(total, 'dead letter')}: {outcomes.pop(RE_DRIVEN, 0):,} {verb}")
    for outcome, count in outcomes.most_common():
        print_status(f"{count:>9,}  skipped: {escape_line(outcome)}")
    return 0


def _to_json_line(dead_letter: DeadLetter) -> bytes:
    value = (dead_letter.record.value() or b"").decode(errors="backslashreplace")
    fields = {**dead_letter.headers, "time": format_time(dead_letter.arrived_s), "value": value}
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
