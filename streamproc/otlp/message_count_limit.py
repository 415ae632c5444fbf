"""Counts a request's messages before parsing: an empty one is 2 bytes on the wire and about 200 in memory."""

from functools import cache
from typing import Any

MAX_MESSAGES = 1_000_000
"""Counts spans, attributes, values and all other messages. Real requests of 16 MB contain fewer."""

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}
_MAX_VARINT_BITS = 70


def json_exceeds_message_limit(body: bytes) -> bool:
    return body.count(b"{") + body.count(b"[") > MAX_MESSAGES


def protobuf_exceeds_message_limit(body: bytes, descriptor: Any) -> bool:
    """Return False for a malformed `body` that is within the limit up to the error, which the parser then reports."""
    if len(body) <= 2 * MAX_MESSAGES:
        return False
    stack = [(len(body), _get_message_fields(descriptor))]
    offset = message_count = 0
    while offset < len(body) and message_count <= MAX_MESSAGES:
        while offset >= stack[-1][0]:
            stack.pop()
        tag, offset = _read_varint(body, offset)
        wire_type = tag & 7
        if wire_type in (_VARINT, _DELIMITED):
            value, offset = _read_varint(body, offset)
            if wire_type == _DELIMITED and (nested := stack[-1][1].get(tag >> 3)):
                stack.append((offset + value, _get_message_fields(nested)))
                message_count += 1
            elif wire_type == _DELIMITED:
                offset += value
        else:
            offset += _FIXED_BYTES.get(wire_type, 0)
    return message_count > MAX_MESSAGES


@cache
def _get_message_fields(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}


def _read_varint(body: bytes, offset: int) -> tuple[int, int]:
    value = shift = 0
    while offset < len(body) and shift < _MAX_VARINT_BITS:
        byte = body[offset]
        value, shift, offset = value | (byte & 0x7F) << shift, shift + 7, offset + 1
        if byte < 0x80:
            break
    return value, offset
