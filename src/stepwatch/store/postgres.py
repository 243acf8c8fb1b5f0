"""A PostgreSQL connection that gives up on a silent server. libpq has a time limit only for logging in."""

import os
import socket
from contextlib import suppress
from threading import Event, Timer
from typing import Any

import psycopg


class TimedConnection(psycopg.Connection[Any]):
    answer_seconds: float
    """How long the server may take for one answer."""

    def wait(self, *args: Any, **options: Any) -> Any:
        """psycopg calls this for each exchange with the server."""
        seconds = self.answer_seconds
        timed_out = Event()
        with socket.socket(fileno=os.dup(self.fileno())) as connection:
            timer = Timer(seconds, _hang_up, (connection, timed_out))
            timer.daemon = True
            timer.start()
            try:
                return super().wait(*args, **options)
            except psycopg.OperationalError:
                if timed_out.is_set():
                    raise psycopg.OperationalError(f"the server has not answered for {seconds:g} s") from None
                raise
            finally:
                timer.cancel()


def _hang_up(connection: socket.socket, timed_out: Event) -> None:
    timed_out.set()
    with suppress(OSError):  # the answer came at the same moment
        connection.shutdown(socket.SHUT_RDWR)
