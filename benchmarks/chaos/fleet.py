"""One or two workers for each role, and for the API. Like Kubernetes it replaces those that it ends, but no others."""

import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from subprocess import TimeoutExpired

from benchmarks.speed.harness import get_peak_memory_mb
from tests.support.faults import corrupt_state_files
from tests.support.pipeline import is_ready, read_log_entries

ROLES = ("gate", "judge", "groups", "store", "assemble", "forward", "api")
FAULTS = ("kill -9", "SIGTERM", "SIGSTOP", "scaling", "lost state", "stale state", "corrupt state", "policy change")
SESSION_TIMEOUT_S = 4
_PROCESS_TIMEOUT_S = 300


class Fleet:
    def __init__(self, commands, policies):
        self._commands = commands
        self._policies = policies
        self._unclean_stops = []
        self._peaks_mb = Counter()
        self.workers = {role: [] for role in ROLES}
        for role in ROLES:
            self._start_worker(role, 0)
        for (worker,) in self.workers.values():
            worker.wait_until(partial(is_ready, worker), "the worker to be ready", _PROCESS_TIMEOUT_S)

    def inject_fault(self, fault, role):
        self.update_peak_memory()
        workers = self.workers[role]
        if fault == "scaling":
            self._stop_worker(workers.pop()) if len(workers) > 1 else self._start_worker(role, 1)
        elif fault == "SIGSTOP":
            if len(workers) == 1:
                self._start_worker(role, 1)  # to take over its partitions
            workers[0].send_signal(signal.SIGSTOP)
            time.sleep(SESSION_TIMEOUT_S + 3)
            workers[0].send_signal(signal.SIGCONT)
        elif fault == "policy change":
            self._policies.select_next_policy()  # the other workers keep their policy until they restart
            self._replace_worker("gate", "SIGTERM")
        else:
            self._replace_worker("groups" if fault == "corrupt state" else role, fault)

    def list_api_urls(self):
        """Return the URLs of the API replicas that have started."""
        return [entry["url"] for api in list(self.workers["api"]) for entry in read_log_entries(api) if "url" in entry]

    def update_peak_memory(self):
        """Update and return the peak memory in MB for each role."""
        for role, workers in self.workers.items():
            self._peaks_mb |= {
                role: max((get_peak_memory_mb([worker]) for worker in workers if worker.poll() is None), default=0)
            }
        return self._peaks_mb

    def list_failures(self):
        """Describe the workers that exited unexpectedly, or with a nonzero code after SIGTERM."""
        exited = [worker for workers in self.workers.values() for worker in workers if worker.poll() is not None]
        return [
            f"{worker.args[-1]} exited with {worker.returncode}: {worker.output[-1500:]}"
            for worker in exited + self._unclean_stops
        ]

    def _replace_worker(self, role, fault):
        worker, state = self.workers[role].pop(0), self._get_state_directory(role, 0)
        self._stop_worker(worker) if fault in ("SIGTERM", "corrupt state") else self._kill_worker(worker)
        snapshot = state.with_suffix(".old")
        if fault == "lost state" or (fault == "stale state" and snapshot.exists()):
            shutil.rmtree(state)
        if fault == "stale state" and snapshot.exists():
            snapshot.rename(state)
        elif state.exists() and not snapshot.exists():
            shutil.copytree(state, snapshot)
        if fault == "corrupt state":
            corrupt_state_files(state)
        self._start_worker(role, 0)

    def _start_worker(self, role, replica):
        self._get_state_directory(role, replica).mkdir(exist_ok=True)
        command = ["api"] if role == "api" else ["worker", role]
        env = self._policies.get_environment() | {"STREAMPROC_DATA_DIR": self._get_state_directory(role, replica)}
        worker = self._commands.start(*command, env=env)
        self.workers[role].insert(replica, worker)

    def _stop_worker(self, worker):
        # Before that line a worker has no signal handler yet, and has taken on no work.
        started = '"serving"' if "api" in worker.args else '"listening"'
        worker.wait_until(lambda: started in worker.output, "the worker to start", _PROCESS_TIMEOUT_S)
        with suppress(TimeoutExpired):
            if worker.poll() is None and worker.stop(_PROCESS_TIMEOUT_S) == 0:
                return
        worker.kill()
        self._unclean_stops.append(worker)

    def _kill_worker(self, worker):
        if worker.poll() is not None:
            self._unclean_stops.append(worker)
        worker.kill()

    def _get_state_directory(self, role, replica):
        return self._commands.directory / f"{role}-{replica}"
