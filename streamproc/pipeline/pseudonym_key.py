"""Gives the gates the pseudonym key, without making them depend on the store."""

import logging
import threading
from contextlib import closing

from streamproc.common.errors import StreamprocError
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.settings.store import StoreSettings
from streamproc.store import PseudonymKeyError, open_store

_FIRST_LOAD_TIMEOUT_S = 5
_RETRY_INTERVAL_S = 5

log = logging.getLogger(__name__)


class PseudonymKeyLoader:
    """Reads the key on first use, and waits for it only then. Until it arrives, the configured key or none applies."""

    def __init__(self, settings: StoreSettings) -> None:
        self._settings = settings
        self._pseudonymizer = Pseudonymizer(settings.get_pseudonym_key())
        self._error: PseudonymKeyError | None = None
        self._is_started = False
        self._attempted = threading.Event()
        self._closed = threading.Event()

    def get_pseudonymizer(self) -> Pseudonymizer:
        """Raises `PseudonymKeyError` if the store has another key."""
        if not self._is_started:
            self._is_started = True
            threading.Thread(target=self._load_key, name="pseudonym-key", daemon=True).start()
            self._attempted.wait(_FIRST_LOAD_TIMEOUT_S)
        if self._error:
            raise self._error
        return self._pseudonymizer

    def close(self) -> None:
        self._closed.set()

    def _load_key(self) -> None:
        while not self._closed.is_set():
            try:
                with open_store(self._settings) as store:
                    self._pseudonymizer = store.erasures.load_key()
                return
            except PseudonymKeyError as error:
                self._error = error
                return
            except StreamprocError as error:
                if not self._attempted.is_set():
                    log.warning("continuing without the store's pseudonym key", extra={"cause": str(error)})
            finally:
                self._attempted.set()
            self._closed.wait(_RETRY_INTERVAL_S)


def check_configured_key(settings: StoreSettings) -> None:
    """Raise `PseudonymKeyError` if STREAMPROC_PSEUDONYM_KEY is set, and a reachable store has another key."""
    if settings.pseudonym_key:
        with closing(PseudonymKeyLoader(settings)) as loader:
            loader.get_pseudonymizer()
