"""The dependencies injected into routes."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from streamproc.annotations.review_writer import ReviewWriter
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.settings import Settings
from streamproc.store import Store
from streamproc.web.publisher import Publisher


class Services(NamedTuple):
    settings: Settings
    cluster: KafkaClientFactory
    publisher: Publisher
    review_writer: ReviewWriter
    store: Store
    """Its calls block: use it from plain `def` routes, which run on threads."""


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


WithServices = Annotated[Services, Depends(_get_services)]
