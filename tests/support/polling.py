"""Wait for a condition instead of sleeping, so that tests hold on a loaded machine."""

import time


def wait_until(condition, description="the condition", timeout_s=60, interval_s=0.1):
    """Return the first truthy result of `condition()`; raise TimeoutError, naming `description`, at the deadline."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {description}; last result: {result!r}")
        time.sleep(interval_s)
    return result
