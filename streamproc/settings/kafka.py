"""The Kafka connection, and the topics that `setup` creates."""

from pydantic import Field

from streamproc.settings.section import Section


class KafkaSettings(Section):
    bootstrap: str = Field(default="localhost:9092", alias="STREAMPROC_KAFKA")
    """Bootstrap servers, separated by commas."""
    namespace: str = Field(default="", alias="STREAMPROC_NAMESPACE", pattern=r"^[A-Za-z0-9._-]{0,150}$")
    """The literal prefix of every topic and consumer group name."""
    partitions: int = Field(default=12, alias="STREAMPROC_PARTITIONS", ge=1, le=10_000)
    """Partitions of each topic that `setup` creates."""
