"""Keeps the roles from consuming while a worker of version 1 runs, so that a rolling upgrade is safe in any order.

Version 1 mishandles this version's records: its judge moves jobs to its own policy, its `groups` and `store` merge
applications, and its `assemble` misreads steps. This version reads all that version 1 wrote.
"""

import logging
import time
from functools import partial

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from streamproc.common.retry import RetryPolicy
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.runtime.session import ShutdownRequested
from streamproc.runtime.status import AgentStatus

VERSION_1_ROLES = ("assemble", "gate", "judge", "groups", "store")
MEMBER_CLIENT_ID = "streamproc-v2"
"""Distinguishes this version's members of a consumer group."""

_VERSION_1_CLIENT_ID = "streamproc"
_POLL_INTERVAL_S = 1
_REQUEST_TIMEOUT_S = 10
# The demo's broker has no DescribeGroups, and a principal may be limited to its own role's group.
_NO_MEMBER_ERRORS = (
    KafkaError.GROUP_ID_NOT_FOUND,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
)
# A new or restarted broker returns these until it has loaded the groups.
_COORDINATOR_ERRORS = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
)
_COORDINATOR_RETRY_POLICY = RetryPolicy(initial_delay_s=0.1, max_delay_s=1, max_attempts=10)

log = logging.getLogger(__name__)


def wait_for_version_1_exit(role: str, cluster: KafkaClientFactory, status: AgentStatus) -> None:
    """Raises `ShutdownRequested`, or `KafkaException` if the groups cannot be described."""
    admin_client = cluster.create_admin_client()
    logged_roles: list[str] = []
    list_old_roles = partial(_list_version_1_roles, admin_client, cluster)
    try:
        while old_roles := _COORDINATOR_RETRY_POLICY.call(list_old_roles, retry_on=_is_coordinator_error):
            if old_roles != logged_roles:
                log.warning("waiting for version 1 workers to stop", extra={"role": role, "old_roles": old_roles})
                logged_roles = old_roles
            # A rollout stops an old pod only when its replacement is ready.
            status.is_ready, status.last_active_s = True, time.monotonic()
            if status.stop_event.wait(_POLL_INTERVAL_S):
                raise ShutdownRequested
    finally:
        status.is_ready = False


def _is_coordinator_error(error: BaseException) -> bool:
    return isinstance(error, KafkaException) and error.args[0].code() in _COORDINATOR_ERRORS


def _list_version_1_roles(admin_client: AdminClient, cluster: KafkaClientFactory) -> list[str]:
    roles_by_group = {cluster.qualify_name(role): role for role in VERSION_1_ROLES}
    futures = admin_client.describe_consumer_groups(list(roles_by_group), request_timeout=_REQUEST_TIMEOUT_S)
    old_roles = []
    for group, role in roles_by_group.items():
        try:
            members = futures[group].result().members
        except KafkaException as error:
            if error.args[0].code() not in _NO_MEMBER_ERRORS:
                raise
            continue
        if any(member.client_id == _VERSION_1_CLIENT_ID for member in members):
            old_roles.append(role)
    return old_roles
