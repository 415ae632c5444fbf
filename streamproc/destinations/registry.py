"""The destinations by name. Only the one in use is imported."""

from pkgutil import resolve_name

from streamproc.common.errors import StreamprocError
from streamproc.destinations.destination import Destination
from streamproc.settings.destinations import DestinationSettings

_DESTINATIONS = {
    "otlp": "streamproc.destinations.otlp:Otlp",
    "langfuse": "streamproc.destinations.langfuse:Langfuse",
    "phoenix": "streamproc.destinations.phoenix:Phoenix",
    "opik": "streamproc.destinations.opik:Opik",
}


def open_destination(name: str, settings: DestinationSettings) -> Destination:
    if name not in _DESTINATIONS:
        raise StreamprocError(f"no destination is named {name!r}; choose from {', '.join(_DESTINATIONS)}")
    destination: type[Destination] = resolve_name(_DESTINATIONS[name])
    return destination(settings)
