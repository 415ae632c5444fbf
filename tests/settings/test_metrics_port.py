import socket
from urllib.request import urlopen

import pytest

from streamproc.cli.metrics_port import open_metrics_port
from streamproc.common.errors import StreamprocError
from streamproc.settings import load_settings
from streamproc.settings.section import HostAndPort


@pytest.fixture
def occupied_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield HostAndPort(*listener.getsockname())


def test_occupied_default_port_falls_back_to_a_free_port(occupied_address, caplog):
    unset = load_settings({}).worker
    worker_settings = unset.model_construct(unset.model_fields_set, metrics=occupied_address)
    with open_metrics_port(worker_settings, lambda: True, lambda: True) as server:
        try:
            with urlopen(f"http://127.0.0.1:{server.server_port}/readyz") as response:
                assert response.status == 200
        finally:
            server.shutdown()
    assert "STREAMPROC_METRICS" in caplog.text


def test_occupied_explicit_port_raises(occupied_address):
    worker_settings = load_settings({"STREAMPROC_METRICS": str(occupied_address)}).worker
    with pytest.raises(StreamprocError, match="STREAMPROC_METRICS: cannot listen"):
        open_metrics_port(worker_settings, lambda: True, lambda: True)
