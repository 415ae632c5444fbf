"""A worker's metrics address, alert webhook, local state and session timeout."""

from pathlib import Path

from pydantic import Field, SecretStr

from streamproc.settings.section import Address, HostAndPort, Section


class WorkerSettings(Section):
    metrics: Address = Field(default=HostAndPort("127.0.0.1", 9464), alias="STREAMPROC_METRICS")
    """Where `/metrics`, `/healthz` and `/readyz` are served; port 0 picks a free one."""
    alert_webhook: SecretStr | None = Field(default=None, alias="STREAMPROC_ALERT_WEBHOOK")
    """The URL, such as a Slack webhook, to which the `store` role posts drift, a paused judge and a spent budget."""
    data_dir: Path | None = Field(default=None, alias="STREAMPROC_DATA_DIR")
    """Local table state, rebuilt from Kafka if lost; the platform's state directory by default."""
    session_timeout_s: float = Field(default=10, alias="STREAMPROC_SESSION_TIMEOUT_S", ge=1, le=300)
    """Time without a heartbeat before a worker's partitions are reassigned. Brokers reject less than 6 by default."""
