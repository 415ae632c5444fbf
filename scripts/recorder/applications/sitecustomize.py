"""Python imports this before the application, so no framework can reach another host."""

import os
import sys


def exit_on_remote_access(event, arguments):
    """Stop before the look-up or connection happens. An exception would not do: libraries catch those."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect":
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"{event} for {host!r}: a recorded application may use only 127.0.0.1", file=sys.stderr, flush=True)
        os._exit(1)


sys.addaudithook(exit_on_remote_access)
