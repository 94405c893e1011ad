"""Two mends to uvicorn's HTTP, each so that a message is never parted from its body."""

import asyncio
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class WholeMessages(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(cast(asyncio.Transport, _Gathering(transport, self.loop)))
        self.parser = cast(Any, _DecliningUpgrades(self, self.parser))

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()


class _DecliningUpgrades:
    """Java and curl offer HTTP/2 in a header, and httptools then skips the request's body.

    So such a request is parsed again without the offer.
    """

    def __init__(self, protocol: HttpToolsProtocol, parser: Any) -> None:
        self._protocol, self._parser = protocol, parser

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)  # type: ignore[no-any-return]
            except httptools.HttpParserUpgrade as offer:
                data = self._head_without_the_offer() + data[offer.args[0] :]
                self._parser = httptools.HttpRequestParser(self._protocol)

    def _head_without_the_offer(self) -> bytes:
        method, protocol = self._parser.get_method(), self._protocol
        if method == b"CONNECT":
            raise httptools.HttpParserError("this is no proxy")
        lines = [b"%b %b HTTP/1.1" % (method, protocol.url)]
        lines += [b"%b: %b" % header for header in protocol.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])


class _Gathering:
    """A transport that sends all that is written in one turn of the loop together.

    If a server is killed between a reply's head and its body, its proxy can no longer retry.
    """

    def __init__(self, transport: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._pieces: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, piece: bytes) -> None:
        if not self._pieces:
            self._loop.call_soon(self._send)
        self._pieces.append(piece)

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self) -> None:
        pieces, self._pieces = self._pieces, []
        if pieces and not self._transport.is_closing():
            self._transport.write(b"".join(pieces))
