"""Saves feedback as the store and archive roles do."""

import orjson

from streamproc.archive.archive import open_archive
from streamproc.archive.rows import build_feedback_row
from streamproc.archive.tables import FEEDBACK
from streamproc.core.contracts.records import format_time
from streamproc.core.validation.feedback_parser import build_feedback_record, parse_feedback


def save_feedback(store, *feedback):
    pseudonymizer, now = store.erasures.pseudonymizer, format_time(store.clock())
    records = [build_feedback_record(parse_feedback(orjson.dumps(fields)), now, pseudonymizer) for fields in feedback]
    store.feedback.put_feedback(records)
    if archive := open_archive(store):
        archive.write_rows(FEEDBACK, [build_feedback_row(record, pseudonymizer) for record in records])
