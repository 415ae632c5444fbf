"""OpenTelemetry's general attributes, and streamproc's own, which may be on any span or resource."""

from streamproc.otlp.adapters.adapter import Adapter

ADAPTER = Adapter(
    labels={
        "session.id": "session.id",
        "enduser.id": "user.id",
        "user.id": "user.id",
        "service.name": "service.name",
        "service.version": "service.version",
        "deployment.environment.name": "deployment.environment.name",
    },
    label_prefixes=("streamproc.",),
)
