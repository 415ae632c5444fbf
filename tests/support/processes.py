"""Child processes that log to a file and never outlive their test."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys

from tests.support.polling import wait_until

STREAMPROC = (sys.executable, "-m", "streamproc")


def reserve_ports(count):
    return [reserve_port() for _ in range(count)]


def reserve_port():
    """Return a port in TIME_WAIT, which the kernel does not assign as an ephemeral port for about a minute."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


@contextlib.contextmanager
def reserve_refusing_address():
    """Yield a loopback `host:port` that is bound but not listening, so that every connection is refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process(subprocess.Popen):
    """A background program in its own process group. Leaving its `with` block kills the whole group."""

    def __init__(self, command, log_path, env=None, cwd=None):
        self.log_path = log_path
        with log_path.open("ab") as log:
            super().__init__(
                [str(argument) for argument in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=_build_environment(env),
                cwd=cwd,
                start_new_session=True,
            )

    def __exit__(self, *exception):
        self.kill()

    @property
    def output(self):
        """The process's stdout and stderr so far, interleaved."""
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, description="the condition", timeout_s=90):
        """Like `wait_until`, but fails at once, with the program's output, if the program exits first."""

        def check_condition():
            exited = self.poll() is not None
            if not (result := condition()) and exited:
                raise RuntimeError(
                    f"{self.args} exited with {self.returncode} before {description}:\n{self.output[-4000:]}"
                )
            return result

        return wait_until(check_condition, description, timeout_s)

    def wait_for_port(self, port):
        self.wait_until(lambda: is_listening(port), f"port {port} to open")

    def stop(self, timeout_s=60):
        """Send SIGTERM and return the exit code."""
        self.terminate()
        return self.wait(timeout_s)

    def kill(self):
        """`kill -9` it and its children."""
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Commands(contextlib.ExitStack):
    """Runs `streamproc ...` in `directory`, with `self.env` and each call's `env` on top of the environment."""

    def __init__(self, directory, env=None):
        super().__init__()
        self.directory = directory
        self.env = dict(env or {})
        self.started = []
        self._numbers = itertools.count()

    def build_environment(self, overrides=None):
        return _build_environment(self.env | (overrides or {}))

    def run(self, *arguments, env=None, stdin="", check=True, timeout_s=120):
        """Run to the end and return the CompletedProcess, with text output. `check` requires exit code 0."""
        result = subprocess.run(
            [*STREAMPROC, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            env=self.build_environment(env),
            cwd=self.directory,
            timeout=timeout_s,
        )
        assert not check or result.returncode == 0, f"{arguments} exited with {result.returncode}:\n{result.stderr}"
        return result

    def start(self, *arguments, env=None):
        """Start in the background, with a new data directory unless `env` names one."""
        name = f"streamproc-{next(self._numbers)}"
        settings = {"STREAMPROC_DATA_DIR": self.directory / name} | self.env | (env or {})
        process = Process([*STREAMPROC, *arguments], self.directory / f"{name}.log", settings, self.directory)
        self.started.append(self.enter_context(process))
        return process


def _build_environment(overrides):
    return os.environ | {name: str(value) for name, value in (overrides or {}).items()}
