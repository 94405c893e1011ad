"""Running uvicorn, in this process or in several, so that every way of stopping it drains."""

import signal
import sys
from contextlib import suppress

import uvicorn
from uvicorn.supervisors import Multiprocess

from nextbest.service import worker
from nextbest.service.protocol import WholeMessages
from nextbest.service.settings import Settings


def exit_cleanly_on_signals() -> None:
    # uvicorn drains its requests and then raises the signal again, which would skip any clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def run(settings: Settings) -> None:
    config = uvicorn.Config(
        f"{worker.__name__}:{worker.app.__name__}",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http=WholeMessages,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_worker_healthcheck=30,
    )
    if settings.workers == 1:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run()
    else:
        _Supervisor(config, sockets=[config.bind_socket()]).run()


class _Supervisor(Multiprocess):
    def init_processes(self) -> None:
        # Workers inherit this, so that Ctrl-C cannot end one halfway through its start.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().init_processes()
        signal.signal(signal.SIGINT, handler)

    def terminate_all(self) -> None:
        for listening in self.sockets:  # Or new clients would connect, and wait for nobody.
            listening.close()
        super().terminate_all()
