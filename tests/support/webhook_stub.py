"""A stub for a Slack incoming webhook."""

import orjson
import pytest

from tests.support.loopback_server import LoopbackServer, Response

SECRET_PATH = "/services/T0/B0/secret-token"


class WebhookStub(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.payloads = []
        self.status = 200

    @property
    def webhook_url(self):
        return self.url + SECRET_PATH

    @property
    def events(self):
        return [(payload["alert"], payload["status"]) for payload in self.payloads]

    def handle(self, request, send):
        payload = orjson.loads(request.body)
        is_valid = (
            (request.method, request.path, request.headers["content-type"]) == ("POST", SECRET_PATH, "application/json")
            and payload["text"]
            and all(0 < len(block["text"]["text"]) <= 3000 for block in payload["blocks"])
        )
        if is_valid and self.status == 200:
            self.payloads.append(payload)
        send(Response(self.status if is_valid else 400, b"ok"))


@pytest.fixture
def webhook_stub():
    with WebhookStub() as stub:
        yield stub
