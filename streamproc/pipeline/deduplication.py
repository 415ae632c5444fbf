"""The contributions of a partition's recent traces, so that a duplicate or a correction is counted once.

Entries are stored in two generations. The older is deleted once the newer has covered the resend window
and holds enough traces to outlast a judge's backlog as well. Traces still waiting for the judge are carried over,
and so are lost traces, which can be corrected days later.
"""

from dataclasses import astuple, dataclass
from itertools import islice

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.core.contracts.records import LOST, WAITING, dump_compact_json
from streamproc.core.contribution import Contribution
from streamproc.runtime.table import PartitionedTable

RESEND_WINDOW_S = 3600
GENERATION_TRACES = 500_000
# A pause in the traffic, such as an outage upstream, consumes at most this much of the window.
_MAX_TIME_STEP_S = 60
_PACK_ENTRIES = 400  # each has at most about 10 KB
_DELETION_BATCH_SIZE = 2000
_MAX_CARRIED_LOST_TRACES = 100_000
_STATE_KEY = b"ledger"

History = list[Contribution]


@dataclass
class _State:
    """Stored as a JSON array. Packs are numbered in the order written."""

    generation: int = 1
    trace_count: int = 0
    age_s: float = 0
    last_seen_s: float = 0
    oldest_pack: int = 0
    previous_generation_pack: int = 0
    current_generation_pack: int = 0
    next_pack: int = 0


def build_trace_key(policy_id: str, trace_id: str) -> bytes:
    return xxh3_128_hexdigest(f"{policy_id}/{trace_id}".encode())[:24].encode()


class DeduplicationStore:
    def __init__(self, table: PartitionedTable, partition: int) -> None:
        self._table = table
        self._partition = partition
        stored = table.get((partition, _STATE_KEY))
        self._state = _State(*orjson.loads(stored)) if stored else _State()
        self._unflushed: dict[bytes, History] = {}
        self._deleted_before = 0

    def get_histories(self, keys: list[bytes]) -> dict[bytes, History]:
        """Return the stored histories of `keys`, omitting unknown keys."""
        histories = {key: self._unflushed[key] for key in self._unflushed.keys() & keys}
        for generation in range(self._state.generation, max(0, self._state.generation - 2), -1):
            keys = [key for key in keys if key not in histories] if histories else keys
            values = self._table.get_values(self._partition, list(map(build_entry_prefix(generation).__add__, keys)))
            if any(values):
                histories |= {key: _decode_history(value) for key, value in zip(keys, values, strict=True) if value}
        return histories

    def put_histories(self, histories: dict[bytes, History], broker_time_s: float) -> None:
        self._unflushed |= histories
        state = self._state
        if broker_time_s > state.last_seen_s:
            state.age_s += min(broker_time_s - state.last_seen_s, _MAX_TIME_STEP_S)
            state.last_seen_s = broker_time_s

    def flush_changes(self) -> None:
        state = self._state
        if self._deleted_before < state.generation - 1:  # the generation rotation is committed by now
            self._deleted_before = state.generation - 1
            self._table.delete_packed_range(
                self._partition, build_entry_prefix(0), build_entry_prefix(self._deleted_before)
            )
        if not self._unflushed:
            return
        self._write_packs()
        deletable = range(state.oldest_pack, state.previous_generation_pack)[:_DELETION_BATCH_SIZE]
        for number in deletable:
            self._table.delete_pack(self._partition, b"%x" % number)
        state.oldest_pack += len(deletable)
        if state.age_s >= RESEND_WINDOW_S + _MAX_TIME_STEP_S and state.trace_count >= GENERATION_TRACES:
            self._rotate_generation()
        self._table[self._partition, _STATE_KEY] = orjson.dumps(astuple(state))

    def _write_packs(self) -> None:
        state = self._state
        prefix, waiting_prefix = build_entry_prefix(state.generation), _build_waiting_prefix(state.generation)
        histories = iter(self._unflushed.items())
        while chunk := list(islice(histories, _PACK_ENTRIES)):
            entries = {prefix + key: dump_compact_json(history) for key, history in chunk}
            entries |= {waiting_prefix + key: b"" for key, history in chunk if history[-1].status in (WAITING, LOST)}
            self._table.set_packed(self._partition, b"%x" % state.next_pack, entries)
            state.next_pack += 1
        state.trace_count += len(self._unflushed)
        self._unflushed = {}

    def _rotate_generation(self) -> None:
        state = self._state
        prefix = _build_waiting_prefix(state.generation - 1)
        previously_waiting = (name.removeprefix(prefix) for name, _ in self._table.scan_prefix(self._partition, prefix))
        lost_count = 0
        while keys := list(islice(previously_waiting, 10_000)):
            statuses = (WAITING, LOST) if lost_count < _MAX_CARRIED_LOST_TRACES else (WAITING,)
            self._unflushed = {
                key: history for key, history in self.get_histories(keys).items() if history[-1].status in statuses
            }
            lost_count += sum(history[-1].status == LOST for history in self._unflushed.values())
            self._write_packs()
        state.generation += 1
        state.trace_count, state.age_s = 0, 0
        state.previous_generation_pack, state.current_generation_pack = state.current_generation_pack, state.next_pack


def build_entry_prefix(generation: int) -> bytes:
    return b"t%06x/" % generation


def _build_waiting_prefix(generation: int) -> bytes:
    return b"t%06xw" % generation


def _decode_history(value: bytes) -> History:
    return [Contribution(*fields) for fields in orjson.loads(value)]
