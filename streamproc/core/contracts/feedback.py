"""The contract of `feedback`."""

from typing import Annotated, Literal

from pydantic import Field

from streamproc.core.contracts.trace import Contract, Identifier, Integer, Timestamp
from streamproc.core.limits import MAX_COMMENT_CHARACTERS

THUMBS = "thumbs"


class Feedback(Contract):
    """An end user's opinion of a trace. It replaces earlier feedback with the same `trace_id`, `name` and `user_id`."""

    trace_id: Annotated[Identifier, Field(min_length=1)]
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] = THUMBS
    value: bool | Annotated[float, Field(ge=-1e9, le=1e9)] | Literal["up", "down"]
    """true and "up" are positive, false and "down" negative. For `thumbs`, 1 is positive and 0 and -1 negative."""
    comment: Annotated[str, Field(max_length=MAX_COMMENT_CHARACTERS)] | None = None
    user_id: Annotated[str, Field(max_length=1000)] | Integer | None = None
    timestamp: Timestamp | None = None
    """When the user gave it, so that a delayed retry does not replace newer feedback. By default, its arrival."""
