"""Notifications, within one process, that something in the store has changed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class ChangeNotifier:
    """Says only when to look again; what happened is in the tables."""

    def __init__(self) -> None:
        self.count = 0
        """Grows with every change, so that a cache can tell without a query that it is current."""
        self._listeners: set[Callable[[], object]] = set()
        self._lock = threading.Lock()

    def notify(self) -> None:
        with self._lock:
            self.count += 1
            for listener in self._listeners:
                listener()

    @contextmanager
    def subscribed(self, listener: Callable[[], object]) -> Iterator[None]:
        """Calls `listener`, which must not block, on the thread that learns of each change."""
        with self._lock:
            self._listeners.add(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)
