"""Base class of destinations: batching, and isolation of rejected scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from streamproc.destinations.scores import Score
from streamproc.http.errors import ServiceUnavailableError
from streamproc.http.sync_client import Endpoint, EndpointResponse
from streamproc.settings.destinations import DestinationName, DestinationSettings
from streamproc.settings.section import InvalidSettingError

BATCH_SIZE = 100
"""With the longest explanations, a batch stays under Langfuse's 1 MB limit."""
_MAX_UNCONFIRMED_TRACES = 10
JSON_HEADERS = {"content-type": "application/json"}

T = TypeVar("T")
_Rejection = tuple[Score, EndpointResponse]


@dataclass
class DeliveryResult:
    """Counts of scores."""

    sent_count: int = 0
    skipped_count: int = 0
    """The destination does not support the format of the trace id."""
    rejected_count: int = 0
    error_responses: list[EndpointResponse] = field(default_factory=list)
    """A response body can quote a score, so it must not be logged."""
    unconfirmed_scores: list[Score] = field(default_factory=list)
    """Rejected by a server that has accepted no score yet, so the fault can be the server's or theirs."""


class Destination(ABC):
    name: ClassVar[DestinationName]
    trace_id_format: ClassVar[str]
    """Describes the supported trace ids, for error messages."""
    method: ClassVar[str] = "POST"

    def __init__(self, settings: DestinationSettings) -> None:
        """Opens no connection. Raises `InvalidSettingError`."""
        self.settings = settings
        self.accepts_lists = True
        self._last_accepted_score: Score | None = None
        self._was_last_request_accepted = False
        try:
            self._endpoint = Endpoint(self.build_url(), self.build_headers(), self.method)
        except ValueError as error:
            raise InvalidSettingError(f"the settings for {self.name}: {error}") from None

    @abstractmethod
    def build_url(self) -> str: ...

    @abstractmethod
    def build_headers(self) -> Mapping[str, str]: ...

    @abstractmethod
    def format_trace_id(self, score: Score) -> str | None:
        """Return the trace id in the destination's format, or None if it has no such form."""

    @abstractmethod
    def encode_scores(self, scores: Sequence[Score]) -> bytes: ...

    def count_rejected(self, response: EndpointResponse) -> int:
        """Return the number of rejected scores that a successful response reports."""
        return 0

    def send_scores(self, scores: Sequence[Score]) -> EndpointResponse:
        """Send one request. It has one score unless `accepts_lists` is set."""
        return self._endpoint.send_request(self.encode_scores(scores))

    def send_batch(self, scores: Sequence[Score]) -> DeliveryResult:
        """Raises `ServiceUnavailableError`, after which resending all of `scores` is safe."""
        supported_scores = [score for score in scores if self.format_trace_id(score)]
        delivery = DeliveryResult(skipped_count=len(scores) - len(supported_scores))
        rejections: list[_Rejection] = []
        for start in range(0, len(supported_scores), BATCH_SIZE):
            rejections += self._send_or_bisect(supported_scores[start : start + BATCH_SIZE], delivery)
        if rejections:
            rejections = self._confirm_rejections(rejections, delivery)
        delivery.rejected_count += len(rejections)
        delivery.error_responses += [response for _, response in rejections]
        return delivery

    def close(self) -> None:
        self._endpoint.close()

    def require_setting(self, value: T | None, variable: str) -> T:
        if value is None:
            raise InvalidSettingError(f"{variable}: must be set to send to {self.name}")
        return value

    def _confirm_rejections(self, rejections: list[_Rejection], delivery: DeliveryResult) -> list[_Rejection]:
        """A score is invalid only if it is rejected again right after the server has accepted another."""
        scores = [score for score, _ in rejections]
        if self._last_accepted_score is None:
            if len({score.trace_id for score in scores}) < _MAX_UNCONFIRMED_TRACES:
                delivery.unconfirmed_scores = scores
                return rejections
        elif self._was_last_request_accepted or not self.send_scores([self._last_accepted_score]).is_rejected:
            return self._send_singly(scores, delivery)
        status = rejections[-1][1].status
        raise ServiceUnavailableError(f"{self.name} rejects every score with HTTP {status}: check its version")

    def _send_singly(self, scores: Sequence[Score], delivery: DeliveryResult) -> list[_Rejection]:
        return [rejection for score in scores for rejection in self._send_or_bisect([score], delivery)]

    def _send_or_bisect(self, scores: Sequence[Score], delivery: DeliveryResult) -> list[_Rejection]:
        """Count successful requests in `delivery`, and return the scores that were rejected in a request of one."""
        if len(scores) > 1 and not self.accepts_lists:
            return self._send_singly(scores, delivery)
        response = self.send_scores(scores)
        self._was_last_request_accepted = not response.is_rejected
        if response.is_rejected:
            if len(scores) == 1:
                return [(scores[0], response)]
            middle = len(scores) // 2  # bisect, so that one invalid score does not fail the others
            return self._send_or_bisect(scores[:middle], delivery) + self._send_or_bisect(scores[middle:], delivery)
        rejected_count = min(self.count_rejected(response), len(scores))
        self._last_accepted_score = scores[-1]
        delivery.sent_count += len(scores) - rejected_count
        delivery.rejected_count += rejected_count
        if rejected_count:
            delivery.error_responses.append(response)
        return []
