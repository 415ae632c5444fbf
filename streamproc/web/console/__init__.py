"""The console: pages rendered on the server from the queries in `insights`."""

from streamproc.web.console.routes import router

__all__ = ["router"]
