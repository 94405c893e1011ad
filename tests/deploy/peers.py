"""What stands in for Docker: its DNS, and its files at other addresses."""

import socket
import struct
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def rewritten(name, folder, replacements):
    """A shipped file, with only its addresses and paths changed."""
    text = (ROOT / "deploy" / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return folder / name


@contextmanager
def name_server(addresses):
    """Answers every question with these addresses. Yields its port."""

    def answer():
        with suppress(OSError):
            while (received := server.recvfrom(512))[0]:
                question, asker = received
                head = question[:2] + struct.pack(">5H", 0x8180, 1, len(addresses), 0, 0)
                record = struct.pack(">3HIH", 0xC00C, 1, 1, 1, 4)
                records = b"".join(record + socket.inet_aton(address) for address in addresses)
                server.sendto(head + question[12:] + records, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        threading.Thread(target=answer, daemon=True).start()
        yield server.getsockname()[1]
