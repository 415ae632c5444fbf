"""Removes text from the store and the archive. Ids, statuses and scores stay, so that totals remain exact."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial

from streamproc.archive.archive import open_archive
from streamproc.archive.errors import ArchiveMissingError, ArchiveUnavailableError
from streamproc.common.result_model import Result
from streamproc.core.contracts.records import DecisionDict, format_time
from streamproc.core.erasure import SubjectKind, Tombstone, erase_decision, hash_content
from streamproc.core.pseudonyms import list_keyless_hashes
from streamproc.store import InvalidQuery, Store


class Erasure(Result):
    decision_counts: dict[str, int]
    """By trace id, the decisions in the store that now hold no text, across all policies and revisions."""
    archived_trace_ids: list[str]
    """The traces whose rows in the archive now hold no text."""
    feedback_counts: dict[str, int]
    """By trace id, the feedback records in the store that now have no comment and no user."""


def erase(store: Store, trace_ids: Iterable[str]) -> dict[str, int]:
    """Return the number of changed decisions by trace id, across all policies and revisions."""
    return erase_subjects(store, trace_ids=list(trace_ids)).decision_counts


def erase_subjects(
    store: Store, *, trace_ids: Collection[str] = (), user_ids: Collection[str] = (), session_ids: Collection[str] = ()
) -> Erasure:
    """Erase those traces, and all of those users and sessions so far. An id can be the original or its pseudonym.

    Tombstones are stored first, so records that arrive later lose their text too. A failed call can be repeated.
    """
    if not all((*user_ids, *session_ids)):
        raise InvalidQuery("a user id or session id cannot be empty")
    erasures, now_s = store.erasures, store.clock()
    hash_identifier, now_us = erasures.pseudonymizer.hash_identifier, int(now_s * 1e6)
    ids_by_kind: dict[SubjectKind, Collection[str]] = {"trace": trace_ids, "user": user_ids, "session": session_ids}
    tombstones = [Tombstone(kind, hash_identifier(id_), now_us) for kind, ids in ids_by_kind.items() for id_ in ids]
    # A gate that has no key yet writes a hash that 1 in 256 users share.
    unattributed = [
        Tombstone(kind, keyless_hash, now_us)
        for kind in ("user", "session")
        for keyless_hash in {hash_ for id_ in ids_by_kind[kind] for hash_ in list_keyless_hashes(id_)}
    ]
    erasures.add_tombstones(tombstones + unattributed)

    archive, archive_error = open_archive(store), None
    archived_contents: set[tuple[str, str]] = set()
    try:
        with suppress(ArchiveMissingError):
            archived_contents = archive.find_contents(tombstones) if archive else set()
    except ArchiveUnavailableError as error:
        archive_error = error  # the store is erased regardless
    archived_ids = {trace_id for trace_id, _ in archived_contents}
    all_ids = dict.fromkeys([*trace_ids, *sorted(archived_ids | erasures.find_trace_ids(tombstones))])

    # A resend can differ in its user, session or timestamp, but not in all of its id and content.
    histories = store.decisions.get_histories(all_ids)
    contents = archived_contents | {(id_, stored["content_hash"]) for id_ in all_ids for stored in histories[id_]}
    derived = [Tombstone("trace", hash_identifier(id_), now_us) for id_ in all_ids.keys() - set(trace_ids)]
    derived += [Tombstone("content", hash_content(*content, erasures.pseudonymizer), now_us) for content in contents]
    erasures.add_tombstones(derived)

    transform: partial[DecisionDict] = partial(erase_decision, erased_at=format_time(now_s))
    counts = store.decisions.rewrite_decisions([*all_ids, *erasures.find_trace_ids(unattributed)], transform)
    store.reviews.erase_labels(all_ids)
    feedback = store.feedback.erase_feedback({*all_ids, *store.feedback.find_trace_ids(tombstones)})
    if archive_error:
        raise archive_error
    if archive:
        with suppress(ArchiveMissingError):
            archive.apply_tombstones(tombstones + unattributed + derived)
    return Erasure(
        decision_counts=counts,
        archived_trace_ids=sorted(archived_ids),
        feedback_counts=Counter(record.trace_id for record in feedback),
    )
