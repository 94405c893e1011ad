"""What each serving process starts from."""

import os
import signal
import sys
from pathlib import Path

from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from nextbest.service import logs
from nextbest.service.app import create_app
from nextbest.service.metrics import Metrics
from nextbest.service.registry import LiveCatalogue
from nextbest.service.repeating import Repeating
from nextbest.service.settings import Settings
from nextbest.system import when_orphaned

PRIVATE_FOLDER = "_NEXTBEST_PRIVATE_FOLDER"
"""The variable by which the first process tells the workers where their models and metrics are."""

_LOOK_EVERY = 0.1
# A thread that comes back from compiled code waits this long for a slow one to yield. A plan
# comes back some hundred times, so Python's 5 ms would let `exact` hold it up for a second.
_SWITCH_INTERVAL = 2e-4


def app() -> ASGIApp:
    logs.capture_libraries()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    folder = Path(os.environ[PRIVATE_FOLDER])
    metrics = Metrics(folder / "metrics")
    models = LiveCatalogue(folder / "models", metrics.serving)
    threadpool_limits(1)
    Repeating(models.refresh, _LOOK_EVERY)
    # Without the first process no new model would arrive, though all would look well.
    when_orphaned(lambda: signal.raise_signal(signal.SIGTERM))
    return create_app(Settings(), models, metrics)
