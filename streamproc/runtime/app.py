"""Runs one agent: the calling thread polls and commits, and a second thread runs the agent's event loop.

confluent-kafka replaces Faust's consumer, which starts four tasks for every record, skips records around rebalances
and commits offsets whose output was never delivered.
"""

import gc
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from anyio.from_thread import start_blocking_portal
from confluent_kafka import Consumer, KafkaException
from platformdirs import user_state_path

from streamproc.kafka.admin import KafkaConfigurationError, KafkaUnreachableError, TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer, DeliveryError
from streamproc.kafka.topics import DAY_S, get_changelog_definition, load_topic_definitions
from streamproc.metrics.pipeline import LAST_CHECKPOINT, RESTARTS
from streamproc.runtime.agent import Agent, AgentContext
from streamproc.runtime.assignment import Assignment
from streamproc.runtime.changelog import Changelog
from streamproc.runtime.session import ConsumerSession, ShutdownRequested
from streamproc.runtime.state_store import CorruptStateError, RocksDBStateStore
from streamproc.runtime.status import AgentStatus
from streamproc.runtime.topic_ids import SourceTopicMonitor, TopicRecreatedError
from streamproc.runtime.upgrade_barrier import MEMBER_CLIENT_ID, VERSION_1_ROLES, wait_for_version_1_exit
from streamproc.settings import Settings

_RESTART_DELAY_S = 0.5
_UNLIMITED_RETENTION_DAYS = 3650
_RECOVERABLE_ERRORS = (
    KafkaException,
    KafkaUnreachableError,
    KafkaConfigurationError,
    DeliveryError,
    TopicRecreatedError,
    CorruptStateError,
)

log = logging.getLogger(__name__)


def run_agent(agent: Agent, settings: Settings, status: AgentStatus) -> None:
    """Block until stopped. After any Kafka error, discard all uncommitted state and rejoin the consumer group."""
    cluster, restart_counter = KafkaClientFactory(settings), RESTARTS.labels(agent.name)
    if not status.is_recovering:  # the alert on a stalled role needs a value before the first checkpoint
        LAST_CHECKPOINT.labels(agent.name).set_to_current_time()
    while not status.stop_event.is_set():
        try:
            _connect_and_run(agent, settings, cluster, status)
        except ShutdownRequested:
            return
        except _RECOVERABLE_ERRORS as error:
            if isinstance(error, KafkaConfigurationError) and not status.has_started:
                raise
            restart_counter.inc()
            log.warning("going back to the last commit", extra={"role": agent.name, "cause": str(error)})
            status.is_recovering = True
            if isinstance(error, KafkaUnreachableError):  # replacing the worker would not help
                status.last_active_s = time.monotonic()
            status.stop_event.wait(_RESTART_DELAY_S)
        gc.collect()  # reference cycles hold the Kafka clients and the table's cache, and collections are rare


def run_session(
    agent: Agent,
    context: AgentContext,
    changelog: Changelog | None,
    status: AgentStatus,
    topic_monitor: SourceTopicMonitor,
    create_consumer: Callable[[], Consumer],
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Run `agent` as one member of its consumer group, until shutdown or an exception."""
    with ExitStack() as cleanup:
        portal = cleanup.enter_context(start_blocking_portal("asyncio", {"use_uvloop": True}))
        resources = None
        if agent.lifespan:
            resources = cleanup.enter_context(portal.wrap_async_context_manager(agent.lifespan(context)))
        state_store = changelog.state_store if changelog else None
        create_assignment = partial(Assignment, agent, context, resources, state_store, clock)
        session = ConsumerSession(
            context, create_consumer(), changelog, status, topic_monitor, portal, create_assignment, clock
        )
        cleanup.enter_context(closing(session)).consume_topics(agent.sources)


def _connect_and_run(agent: Agent, settings: Settings, cluster: KafkaClientFactory, status: AgentStatus) -> None:
    _prepare_topics(agent, cluster)
    if agent.name in VERSION_1_ROLES and not status.has_started:
        wait_for_version_1_exit(agent.name, cluster, status)
    session_timeout_ms = int(settings.worker.session_timeout_s * 1000)
    consumer_config = {
        "client.id": MEMBER_CLIENT_ID,
        # Eager and by range: all work ends before a rebalance, and equal partition numbers stay together.
        "partition.assignment.strategy": "range",
        "session.timeout.ms": session_timeout_ms,
        "heartbeat.interval.ms": min(500, session_timeout_ms // 3),
        "auto.offset.reset": "error",  # the next session reports the skipped offsets
    }
    with ExitStack() as cleanup:
        changelog = None
        if agent.table:
            directory = (settings.worker.data_dir or user_state_path("streamproc")) / cluster.qualify_name(agent.name)
            ttl_s = (get_changelog_definition(agent.name).retention_days or _UNLIMITED_RETENTION_DAYS) * DAY_S
            state_store = cleanup.enter_context(closing(RocksDBStateStore(directory, ttl_s)))
            changelog = cleanup.enter_context(closing(Changelog(cluster, agent.name, state_store)))
        producer = cleanup.enter_context(closing(BufferedProducer(cluster)))
        context = AgentContext(agent.name, settings, cluster, producer)
        topic_monitor = SourceTopicMonitor(cluster, agent.sources, status.topic_ids)
        create_consumer = partial(cluster.create_consumer, agent.name, consumer_config)
        run_session(agent, context, changelog, status, topic_monitor, create_consumer)


def _prepare_topics(agent: Agent, cluster: KafkaClientFactory) -> None:
    admin, definitions = TopicAdmin(cluster), load_topic_definitions()
    role_topics = [name for name, topic in definitions.items() if agent.name in topic.producers + topic.consumers]
    admin.check_topics(dict.fromkeys([*agent.sources, *role_topics, "dead-letters"]))
    if agent.table and (changelog_topic := get_changelog_definition(agent.name)).name not in definitions:
        admin.provision_changelog(changelog_topic, agent.sources)
    if cluster.output_topics:  # librdkafka's errors for a missing topic do not name it
        admin.check_topics(sorted(cluster.output_topics))
