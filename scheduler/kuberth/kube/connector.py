"""The pool of connections to the API server."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection

last_check: ContextVar[Callable[[], None]] = ContextVar("last_check")
"""Runs once a request has its connection, since connecting can take long. It may raise to prevent the request."""


class Connector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0)  # the write pool is the bound
        self._trusted: WeakSet[Any] = WeakSet()
        self._known: WeakSet[Any] = WeakSet()

    def distrust_all(self) -> None:
        """Reuse none of the present connections. They die together, and each would cost a timeout to find dead."""
        self._trusted.clear()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        while True:
            connection = await super().connect(*args, **kwargs)
            if connection.protocol not in self._known:
                self._known.add(connection.protocol)
                self._trusted.add(connection.protocol)
            if connection.protocol in self._trusted:
                break
            connection.close()
        try:
            last_check.get()()
        except BaseException:
            connection.close()
            raise
        return connection
