"""Running the service.

The first process watches the operator's folder, and copies each model that passes its checks into
a private folder. Workers map that copy, so they share its pages and never meet a bad model.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from nextbest.diagnose.planning.planner import warm_up_planner
from nextbest.errors import NextbestError, quoted
from nextbest.model.bundled import train_bundled
from nextbest.service import logs, processes, worker
from nextbest.service.metrics import Metrics
from nextbest.service.registry import Mirror
from nextbest.service.repeating import Repeating
from nextbest.service.settings import Settings

_A_DAY = 86_400


def serve(settings: Settings, progress: Callable[[str], None]) -> None:
    if not (settings.api_keys or settings.allow_anonymous or settings.is_on_loopback):
        raise NextbestError(
            f"{quoted(settings.host)} is not a loopback address, and there are no API keys; set "
            "NEXTBEST_API_KEYS, or NEXTBEST_ALLOW_ANONYMOUS=1 if something else guards the service"
        )
    processes.exit_cleanly_on_signals()
    logs.capture_libraries()
    home = settings.models or _bundled(settings.cache_dir, progress)
    with tempfile.TemporaryDirectory(prefix="nextbest-") as folder:
        # Workers read the settings again, so they must not meet a variable that a flag overrode.
        os.environ |= {"NEXTBEST_PORT": "", "NEXTBEST_WORKERS": "", worker.PRIVATE_FOLDER: folder}
        metrics = Metrics(Path(folder, "metrics"))
        progress("Preparing the models (the first start also compiles)")
        mirror = Mirror(home, Path(folder, "models"), logs.log)

        progress(f"Starting on http://{settings.host}:{settings.port}, with the API at /docs")

        def follow() -> None:
            mirror.refresh()
            metrics.refused.set(len(mirror.refused))

        with (
            closing(Repeating(follow, settings.reload_seconds)),
            closing(Repeating(lambda: _touch_all(Path(folder)), _A_DAY)),
        ):
            processes.run(settings)


def _touch_all(folder: Path) -> None:
    """Many systems clear old files out of the temporary folder."""
    for path in [folder, *folder.rglob("*")]:
        os.utime(path)


def _bundled(cache: Path, progress: Callable[[str], None]) -> Path:
    if cache.exists():
        return train_bundled(cache, progress)
    # Training needs none of the planner's kernels, so another core can compile them meanwhile.
    script = f"from {warm_up_planner.__module__} import {warm_up_planner.__name__} as run; run()"
    with subprocess.Popen([sys.executable, "-c", script]):
        return train_bundled(cache, progress)
