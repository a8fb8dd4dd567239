"""Close a thread's persistent database connections when the thread exits.

granian ends a thread that has been idle for 30 s. Django's connection objects have reference cycles, so without this
module a connection stays open until the next full garbage collection.
"""

import threading
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

_thread_state = threading.local()


class _ConnectionCloser:
    """Only `_thread_state` refers to an instance, so Python finalizes it when its thread exits."""

    def __init__(self) -> None:
        self.wrappers: set[BaseDatabaseWrapper] = set()

    def add_wrapper(self, wrapper: BaseDatabaseWrapper) -> None:
        self.wrappers = {wrapper, *(other for other in self.wrappers if other.connection is not None)}

    def __del__(self) -> None:
        for wrapper in self.wrappers:
            # Not wrapper.close(), which raises in any other thread, as at interpreter shutdown.
            if wrapper.connection is not None:
                wrapper.connection.close()


def close_at_thread_exit(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Receive the `connection_created` signal, which is sent in the thread that owns `connection`."""
    if not hasattr(_thread_state, "closer"):
        _thread_state.closer = _ConnectionCloser()
    _thread_state.closer.add_wrapper(connection)
