"""Closing the connections of clients that send a request, or read an answer, too slowly."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SLOW_SECONDS = 20  # to send one request, or to take an answer
_TIMED_OUT = (
    b'{"error": "The request was not complete after %d seconds. Send it again, all at once."}'
    % SLOW_SECONDS
)
_HEAD = b"HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\nconnection: close\r\n"


class TimedProtocol(HttpToolsProtocol):
    """Uvicorn's protocol times only the pauses between requests."""

    _reading: asyncio.TimerHandle | None = None
    _writing: asyncio.TimerHandle | None = None
    _is_complete = True  # whether the last request that began has all come

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Give a new connection as long as an idle one."""
        super().connection_made(transport)
        self._reading = self.loop.call_later(self.timeout_keep_alive, transport.close)

    def data_received(self, data: Any) -> None:
        """Start the clock of a request that has not come in one piece, as nearly all do."""
        was_complete, self._is_complete = self._is_complete, False
        if was_complete:
            self._stop_reading()
        super().data_received(data)
        if not self._is_complete and self._reading is None:
            self._reading = self.loop.call_later(SLOW_SECONDS, self._time_out)

    def on_message_begin(self) -> None:
        """Note a request that follows another in the same piece."""
        self._is_complete = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        """Stop the clock."""
        self._is_complete = True
        self._stop_reading()
        super().on_message_complete()

    def pause_writing(self) -> None:
        """Start the clock of a client that has not taken all of a long answer."""
        super().pause_writing()
        self._writing = self.loop.call_later(SLOW_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        """Stop that clock."""
        super().resume_writing()
        if self._writing:
            self._writing.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop both clocks."""
        super().connection_lost(exc)
        self._stop_reading()
        if self._writing:
            self._writing.cancel()

    def _stop_reading(self) -> None:
        if self._reading:
            self._reading.cancel()
            self._reading = None

    def _time_out(self) -> None:
        is_answering = self.cycle and self.cycle.response_started and self.cycle.more_body
        if not (is_answering or self.transport.is_closing()):
            self.transport.write(
                b"%scontent-length: %d\r\n\r\n%s" % (_HEAD, len(_TIMED_OUT), _TIMED_OUT)
            )
        self.transport.close()
