"""The public topics, for an ordinary Faust app."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from streamproc.kafka.topics import load_topic_definitions
from streamproc.settings import load_settings

if TYPE_CHECKING:
    import faust


def get_topics(app: "faust.App", environment: Mapping[str, str] = os.environ) -> dict[str, "faust.TopicT"]:
    """Return the public topics as topics of `app`, by name without STREAMPROC_NAMESPACE. Keys are bytes.

    Values are parsed JSON on the topics that the pipeline writes. They are bytes on the input topics and on
    `dead-letters`, whose records may be malformed.
    """
    namespace = load_settings(environment).kafka.namespace
    return {
        name: app.topic(
            namespace + name,
            key_serializer="raw",
            value_serializer="json" if topic.schema_file and "applications" not in topic.producers else "raw",
        )
        for name, topic in load_topic_definitions().items()
        if not topic.description.startswith("Internal.")
    }
