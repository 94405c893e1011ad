"""The kernel drops a signal for process 1 unless it has a handler, so `docker stop` would wait.

This gives SIGTERM its usual effect there. It is imported first, since the libraries take seconds.
"""

import os
import signal
from contextlib import suppress

if os.getpid() == 1 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
    with suppress(ValueError):  # Only the main thread may set a handler.
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
