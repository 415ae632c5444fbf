"""Read-only queries over the store, shared by the command line, the HTTP API, the console and the analyst."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
