"""Runs a query command in this process, on the `sqlite_store` fixture."""

import time

import pytest

from streamproc.cli.main import main


@pytest.fixture
def run_command(sqlite_store, clock, tmp_path, monkeypatch, capsys):
    clock.now = time.time()
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, code=0):
        assert main(arguments) == code
        return "".join(capsys.readouterr()[: 2 if code == 2 else 1])

    return run_command
