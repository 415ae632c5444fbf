import pytest

from streamproc.core.contribution import build_contribution
from streamproc.pipeline import deduplication
from streamproc.pipeline.deduplication import RESEND_WINDOW_S, DeduplicationStore
from tests.support.traces import make_decision, make_job

DECIDED = [build_contribution(make_decision())]
WAITING = [build_contribution(make_job())]


class MemoryTable(dict):
    """One partition of a table, which also keeps the packs that its changelog would."""

    def __init__(self):
        self.packs = {}

    def get_values(self, partition, names):
        return [self.get((partition, name)) for name in names]

    def scan_prefix(self, partition, prefix):
        return [(name, value) for (_, name), value in self.items() if name.startswith(prefix)]

    def set_packed(self, partition, pack_name, entries):
        self.packs[pack_name] = entries
        self.update({(partition, name): value for name, value in entries.items()})

    def delete_pack(self, partition, pack_name):
        del self.packs[pack_name]

    def delete_packed_range(self, partition, start, end):
        for key in [key for key in self if start <= key[1] < end]:
            del self[key]


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(deduplication, "GENERATION_TRACES", 10)
    return MemoryTable()


def run_minutes(table, minutes):
    """A trace a minute, with a restart after each."""
    for minute in minutes:
        store = DeduplicationStore(table, 0)
        store.put_histories({b"minute-%d" % minute: DECIDED}, minute * 60)
        store.flush_changes()


def test_last_hour_is_retained_in_bounded_state(table):
    for minute in range(1, 400):
        run_minutes(table, [minute])
        last_hour = [b"minute-%d" % earlier for earlier in range(max(1, minute - RESEND_WINDOW_S // 60), minute + 1)]
        assert DeduplicationStore(table, 0).get_histories(last_hour) == dict.fromkeys(last_hour, DECIDED)
        assert max(len(table), len(table.packs)) <= 125


def test_traffic_pause_does_not_consume_resend_window(table):
    run_minutes(table, [*range(1, 100), *range(5000, 5010)])

    assert DeduplicationStore(table, 0).get_histories([b"minute-55"]) == {b"minute-55": DECIDED}


def test_waiting_trace_is_retained_until_judged(table):
    store = DeduplicationStore(table, 0)
    store.put_histories({b"waits": WAITING, b"judged": WAITING}, 0)
    store.flush_changes()
    store.put_histories({b"judged": DECIDED}, 1)
    store.flush_changes()

    run_minutes(table, range(1, 400))

    assert DeduplicationStore(table, 0).get_histories([b"waits", b"judged"]) == {b"waits": WAITING}


def test_lost_trace_is_retained_beyond_resend_window(table):
    lost = [WAITING[0]._replace(status="LOST")]
    store = DeduplicationStore(table, 0)
    store.put_histories({b"lost": lost}, 0)
    store.flush_changes()

    run_minutes(table, range(1, 400))

    assert DeduplicationStore(table, 0).get_histories([b"lost"]) == {b"lost": lost}
