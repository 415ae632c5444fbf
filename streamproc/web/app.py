"""Builds the ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from streamproc.annotations.review_writer import ReviewWriter
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.settings import Settings
from streamproc.store import open_store
from streamproc.web import console, decision_routes, erasures, openapi, queries, reviews
from streamproc.web.auth import Authenticator
from streamproc.web.decision_feed import DecisionFeed
from streamproc.web.errors import EXPECTED_ERRORS, handle_error
from streamproc.web.feedback import FeedbackIngest
from streamproc.web.gateway import Gateway, IngestHandler
from streamproc.web.ingest import TraceIngest
from streamproc.web.otlp import OtlpIngest
from streamproc.web.publisher import Publisher
from streamproc.web.services import Services


def create_app(settings: Settings) -> Gateway:
    """Kafka and the store may be unavailable: routes that depend on them respond with 503 until they recover."""
    cluster = KafkaClientFactory(settings)
    store = open_store(settings.store)
    services = Services(settings, cluster, Publisher(cluster), ReviewWriter(store, settings), store)
    feed = DecisionFeed(cluster)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await feed.close()
        services.publisher.close()
        services.review_writer.close()
        services.store.close()

    # FastAPI's documentation pages load their scripts from a CDN.
    app = FastAPI(title="streamproc", version="1", docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.services = services
    for error_type in EXPECTED_ERRORS:
        app.add_exception_handler(error_type, handle_error)
    for routes in (decision_routes, queries, reviews, erasures, console):
        app.include_router(routes.router)
    openapi.extend_openapi(app)

    ingest_handlers: dict[str, IngestHandler] = {
        "/traces": TraceIngest(services.publisher, feed),
        "/feedback": FeedbackIngest(services.publisher),
        **dict.fromkeys(("/v1/traces", "/v1/logs"), OtlpIngest(services.publisher)),
    }
    return Gateway(Authenticator(settings.ingest.tokens), ingest_handlers, app)
