"""Yields the results of concurrent jobs in input order, with bounded read-ahead."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

_MAX_IN_FLIGHT = 128
# Much larger, so that calls still overlap at a sample rate of 1%.
_MAX_BUFFERED = 10_000

T = TypeVar("T")


def iterate_in_order(results: Iterable[T | Future[T]]) -> Iterator[T]:
    """Iterating over `results` is what starts the jobs. Closing the returned iterator cancels those outstanding."""
    buffer: deque[T | Future[T]] = deque()
    source, in_flight_count, source_error = iter(results), 0, None
    try:
        while True:
            try:
                buffer.append(next(source))
            except StopIteration:
                break
            except Exception as error:  # the earlier jobs are billed, so their results are yielded first
                source_error = error
                break
            in_flight_count += isinstance(buffer[-1], Future)
            while buffer and (
                in_flight_count == _MAX_IN_FLIGHT or len(buffer) == _MAX_BUFFERED or _is_ready(buffer[0])
            ):
                in_flight_count -= isinstance(buffer[0], Future)
                yield _pop_result(buffer)
        while buffer:
            yield _pop_result(buffer)
        if source_error:
            raise source_error
    finally:
        for result in buffer:
            if isinstance(result, Future):
                result.cancel()


def _is_ready(result: object) -> bool:
    return not isinstance(result, Future) or result.done()


def _pop_result(buffer: deque[T | Future[T]]) -> T:
    """The future stays in `buffer` during the wait, so that a KeyboardInterrupt cancels it too."""
    result = buffer[0].result() if isinstance(buffer[0], Future) else buffer[0]
    buffer.popleft()
    return result
