import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.common.json_framing import split_json_records

LIMIT = 1000


class ChunkedStream(io.BytesIO):
    """Returns 3 bytes for each read, so that block boundaries fall inside every kind of token."""

    def read1(self, size=-1):
        return super().read1(3)


def split_content(content, stream=io.BytesIO, limit=LIMIT):
    return list(split_json_records(stream(content), limit))


values = st.recursive(
    st.none() | st.integers() | st.text('a"\\[]{},\n é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('k"}'), inner, max_size=3),
)
objects = st.lists(st.dictionaries(st.text('k"}'), values, max_size=3), max_size=4)
LAYOUTS = {
    "lines": lambda records: "\n".join(map(json.dumps, records)),
    "windows lines": lambda records: "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, records)),
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=2, ensure_ascii=False),
    "indented objects": lambda records: "\n".join(json.dumps(record, indent=1) for record in records if record),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(records=objects, stream=st.sampled_from([io.BytesIO, ChunkedStream]))
def test_every_layout_yields_the_same_records(layout, records, stream):
    records = [record for record in records if record]
    frames = split_content(LAYOUTS[layout](records).encode(), stream, limit=100_000)
    assert [json.loads(record) for _, record in frames] == records


@given(st.text('{}[]",:\\\n\r a1').map(str.encode), st.sampled_from([io.BytesIO, ChunkedStream]))
def test_arbitrary_bytes_yield_frames_in_line_order(content, stream):
    lines = [line for line, _ in split_content(content, stream, limit=8)]
    assert lines == sorted(lines)


@pytest.mark.parametrize("first", [b'{"a": "cut sho', b'{"a": {"b": 1},', b"{", b"# exported today", b"[INFO] start"])
def test_invalid_first_line_does_not_affect_later_records(first):
    assert split_content(first + b'\n{"b":2}\n{"c":3}\n')[-2:] == [(2, b'{"b":2}'), (3, b'{"c":3}')]


def test_object_with_line_break_is_one_record():
    wrapped = b'{"a": {"b": 1}\n , "c": 2}'
    assert split_content(wrapped) == [(1, wrapped)]


def test_array_continues_after_invalid_element():
    assert split_content(b'[\n{"a": NaN,},\n7,\n{"b":\r\n2}]') == [(2, b'{"a": NaN,}'), (3, b"7"), (4, b'{"b":\n2}')]


@pytest.mark.parametrize(("content", "problem"), [(b'[{"a":1},\n', "ends before"), (b'[{"a":1},\n{"b', "never ends")])
def test_truncated_array_yields_error(content, problem):
    frames = split_content(content)
    assert frames[0] == (1, b'{"a":1}')
    assert problem in frames[1][1]


def test_utf16_input_yields_encoding_error():
    assert split_content('{"a":1}'.encode("utf-16")) == [(1, "the file is UTF-16; save it as UTF-8")]


@pytest.mark.parametrize("layout", [b'%b\n{"b":2}\n', b'{"a":1}\n%b\n{"b":2}', b'[%b,\n{"b":2}]'])
def test_oversized_record_is_skipped_with_bounded_memory(layout):
    stream = io.BytesIO(layout % (b'{"a":"' + b'x\\"]}' * 2_000_000 + b'"}'))
    tracemalloc.start()
    *_, (line, problem), following = split_json_records(stream, LIMIT)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (problem, following) == ("the record is over the limit of 1,000 bytes", (line + 1, b'{"b":2}'))
    assert peak_bytes < 2_000_000


def test_record_at_size_limit_is_accepted():
    record = b'{"a":"' + b"x" * (LIMIT - 8) + b'"}'
    assert split_content(b"\xef\xbb\xbf" + record + b"\r\n" + record) == [(1, record), (2, record)]
