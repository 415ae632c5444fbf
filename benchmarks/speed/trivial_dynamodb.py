"""A DynamoDB stub that accepts and discards every write, so that only the worker's cost is measured."""

from tests.support.loopback_server import LoopbackServer, Response

_RESPONSE = Response(200, b'{"UnprocessedItems":{},"Items":[]}')


class TrivialDynamoDB(LoopbackServer):
    def handle(self, request, send):
        send(_RESPONSE)
