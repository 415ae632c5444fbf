"""Posts each change of an alert once, however many workers observe it."""

import html
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import orjson

from streamproc.common.escaping import escape_line
from streamproc.http.errors import HttpConfigurationError, ServiceUnavailableError
from streamproc.http.sync_client import Endpoint
from streamproc.metrics.quality import ALERT_POSTS
from streamproc.settings import InvalidSettingError
from streamproc.store import AlertState, Store

_VARIABLE = "STREAMPROC_ALERT_WEBHOOK"
_MAX_TEXT_CHARACTERS = 3000  # Slack's limit for a section

AlertStates: TypeAlias = Mapping[tuple[str, str], AlertState]
AlertChange: TypeAlias = tuple[AlertState, str]
"""The new state, and the message that announces it."""

log = logging.getLogger(__name__)


class AlertWebhook:
    def __init__(self, url: str, store: Store) -> None:
        self._store = store
        try:
            # The path of a webhook's URL is its secret.
            self._endpoint = Endpoint(url, {"content-type": "application/json"}, display_name=_VARIABLE)
        except HttpConfigurationError as error:
            raise InvalidSettingError(f"{_VARIABLE}: {error}") from None

    def announce_changes(self, find_changes: Callable[[AlertStates], Iterable[AlertChange]]) -> None:
        """A state is stored only once its message is delivered, so a later call finds a failed change again."""
        alerts = self._store.alerts
        for state, message in find_changes(alerts.get_states()):
            if not alerts.claim_change(state):
                continue
            try:
                self._post_message(state, message)
            except ServiceUnavailableError as error:
                ALERT_POSTS.labels("failed").inc()
                log.warning("an alert will be retried", extra={"alert": state.name, "cause": str(error)})
                return
            ALERT_POSTS.labels("delivered").inc()
            alerts.put_state(state)

    def close(self) -> None:
        self._endpoint.close()

    def _post_message(self, state: AlertState, message: str) -> None:
        response = self._endpoint.send_request(orjson.dumps(build_payload(state, message)))
        if response.is_rejected:
            raise ServiceUnavailableError(f"{_VARIABLE} returned HTTP {response.status}")


def build_payload(state: AlertState, message: str) -> dict[str, object]:
    """Names in `message` come from traces. Slack reads `<` as a mention or a link, and formats all but `plain_text`."""
    text = html.escape(escape_line(message), quote=False)[:_MAX_TEXT_CHARACTERS]
    return {
        "text": text,
        "mrkdwn": False,
        "blocks": [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}],
        "alert": state.name,
        "status": "firing" if state.is_active else "resolved",
    }
