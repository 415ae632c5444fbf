import asyncio
import datetime
import math
import weakref
from contextlib import closing

import faust
import pytest

from streamproc import StreamprocError
from streamproc.runtime.json_table import JsonTable
from streamproc.runtime.state_store import ChangelogCheckpoint, RocksDBStateStore
from streamproc.runtime.table import PartitionedTable


@pytest.fixture
def state_store(tmp_path):
    with closing(RocksDBStateStore(tmp_path, 3600)) as store:
        yield store


def create_table(table_type, state_store, default=None):
    async def create_on_event_loop():
        return table_type(faust.App("test"), name="test", default=default, state_store=state_store, assigned=[0, 1])

    return asyncio.run(create_on_event_loop())


def commit_changes(table, state_store):
    for partition, entries in table.detach_changes().entries.items():
        state_store.apply_changes(partition, entries, ChangelogCheckpoint("topic", 1, 0))
        entries.clear()


@pytest.mark.parametrize(
    "checkpoint",
    [lambda *_: None, lambda table, _: table.detach_changes(), commit_changes],
    ids=["before", "during", "after"],
)
def test_json_table_behaves_as_a_dict_around_a_checkpoint(state_store, checkpoint):
    state_store.apply_changes(2, {b'"unassigned"': b"1"}, ChangelogCheckpoint("topic", 1, 0))
    table, expected = create_table(JsonTable, state_store), {}
    assert not table
    for mapping in table, expected:
        mapping.update({(0, "zero"): 0, (0, "null"): None, (1, "pack/1"): [1], (1, "deleted"): 2, (0, "changed"): 3})
    checkpoint(table, state_store)

    for mapping in table, expected:
        del mapping[1, "deleted"]
        mapping[0, "changed"] += 1
        assert (mapping.setdefault((1, "new"), "é"), mapping.pop((1, "missing"), 7)) == ("é", 7)
        assert ((0, "null") in mapping, (1, "deleted") in mapping) == (True, False)
        with pytest.raises(KeyError):
            del mapping[1, "deleted"]

    assert dict(table.items()) == dict(table) == expected
    assert (len(table), sorted(table), len(table.values())) == (5, sorted(expected), 5)
    table.clear()
    assert list(table.keys()) == []


def test_default_is_returned_for_a_missing_key_and_not_stored(state_store):
    table = create_table(JsonTable, state_store, default=int)

    assert (table[0, "missing"], table.get((0, "missing")), len(table)) == (0, None, 0)


def test_mutated_values_are_committed(state_store):
    table = create_table(JsonTable, state_store, default=list)
    table.update({(0, "read"): [0], (0, "nested"): {"items": []}, (0, "deleted"): [], (0, "replaced"): []})
    commit_changes(table, state_store)
    nested, deleted, replaced = table[0, "nested"]["items"], table[0, "deleted"], table[0, "replaced"]
    assigned = table[1, "assigned"] = []
    del table[0, "deleted"]
    table[0, "replaced"] = 7

    for number in 1, 2:
        for value in table[0, "read"], table[0, "default"], table.setdefault((1, "setdefault"), []):
            value.append(number)
        for value in nested, deleted, replaced, assigned:
            value.append(number)
        assert (table[0, "unchanged"], (0, "default") in table) == ([], True)
        commit_changes(table, state_store)

    assert dict(create_table(JsonTable, state_store)) == {
        (0, "read"): [0, 1, 2],
        (0, "default"): [1, 2],
        (0, "nested"): {"items": [1, 2]},
        (0, "replaced"): 7,
        (1, "assigned"): [1, 2],
        (1, "setdefault"): [1, 2],
    }
    assert table.detach_changes().is_empty


def test_unreferenced_values_are_evicted_without_losing_changes(state_store):
    class WeakReferenceableList(list):
        pass

    table = create_table(JsonTable, state_store, default=WeakReferenceableList)
    first_value = weakref.ref(table[0, "0"])
    for index in range(2500):
        table[0, str(index)].append([index])

    assert first_value() is None
    assert dict(table) == {(0, str(index)): [[index]] for index in range(2500)}


def test_get_values_reads_committed_detached_and_new_entries(state_store):
    table = create_table(PartitionedTable, state_store)
    table.update({(0, name): b"committed" for name in (b"a", b"b", b"c")})
    commit_changes(table, state_store)
    table.update({(0, b"b"): b"detached", (0, b"c"): b"detached"})
    table.detach_changes()
    table[0, b"c"] = b"new"

    assert table.get_values(0, [b"a", b"b", b"c", b"d"]) == [b"committed", b"detached", b"new", None]


@pytest.mark.parametrize(
    ("table_type", "key", "value", "message"),
    [
        (JsonTable, "no", 1, "record.partition"),
        (JsonTable, (0, b"bytes"), 1, "a string"),
        (JsonTable, (2, "name"), 1, "assigned partition"),
        (JsonTable, (0, "name"), {1, 2}, "not valid JSON.*set"),
        (JsonTable, (0, "name"), {100: 1}, "not valid JSON.*key"),
        (JsonTable, (0, "name"), {"min": math.inf}, "not valid JSON.*float"),
        (JsonTable, (0, "name"), math.nan, "not valid JSON.*float"),
        (JsonTable, (0, "name"), datetime.date.min, "not valid JSON.*date"),
        (JsonTable, (0, "name"), ["x" * 1024] * 20_000, "over the limit"),
        pytest.param(PartitionedTable, (0, b"name"), bytes(6_000_000), "over the limit", id="large raw value"),
        pytest.param(JsonTable, (0, "x" * 6_000_000), 1, "over the limit", id="large key"),
        (PartitionedTable, (0, b"name"), "string", "bytes"),
        (PartitionedTable, (0, b"pack/1"), b"1", "reserves"),
    ],
)
def test_invalid_entry_is_rejected(state_store, table_type, key, value, message):
    with pytest.raises(StreamprocError, match=message):
        create_table(table_type, state_store)[key] = value
