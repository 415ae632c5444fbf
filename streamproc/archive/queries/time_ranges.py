"""SQL that divides `timestamp` into hours or minutes."""

from itertools import pairwise

from streamproc.archive.queries.literals import quote_timestamp

MINUTE_US = 60 * 10**6
HOUR_US = 60 * MINUTE_US
_MAX_RANGES = 32


def build_period_expression(unit_us: int) -> str:
    """Number the hour or minute since the epoch. SQL's division rounds a time before 1970 up."""
    return f"((timestamp::BIGINT - (timestamp::BIGINT < 0)::INT * {unit_us - 1}) / {unit_us})"


def build_range_condition(numbers: list[int], unit_us: int) -> str:
    """Match at least the hours or minutes `numbers`, in a form that can skip files and row groups."""
    ranges: list[list[int]] = []
    for number in sorted(numbers):
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    if len(ranges) > _MAX_RANGES:  # merge across all but the widest gaps
        cuts = sorted(sorted(range(1, len(ranges)), key=lambda i: ranges[i - 1][1] - ranges[i][0])[: _MAX_RANGES - 1])
        ranges = [[ranges[start][0], ranges[end - 1][1]] for start, end in pairwise([0, *cuts, len(ranges)])]
    conditions = (
        f"timestamp >= {quote_timestamp(start * unit_us)} AND timestamp < {quote_timestamp(end * unit_us)}"
        for start, end in ranges
    )
    return f"({' OR '.join(conditions) or 'FALSE'})"
