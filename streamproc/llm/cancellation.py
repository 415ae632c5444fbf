"""Deferred task cancellation, so that the response to a billed request is not discarded."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


async def await_shielded(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """Await `coroutine` to completion despite one cancellation of the current task. A second one cancels it.

    The first cancellation stays pending until `raise_if_cancelled`.
    """
    shielded_task = asyncio.create_task(coroutine)
    try:
        return await asyncio.shield(shielded_task)
    except asyncio.CancelledError:
        if _count_cancel_requests() > 1:
            shielded_task.cancel()
        return await shielded_task


def raise_if_cancelled() -> None:
    if _count_cancel_requests():
        raise asyncio.CancelledError


def _count_cancel_requests() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0
