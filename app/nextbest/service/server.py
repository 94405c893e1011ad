"""Running the service in one process, or in several."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from nextbest.diagnose.planning.rehearsal import rehearse_planning
from nextbest.models.bundled import train_bundled
from nextbest.models.catalogue import Catalogue
from nextbest.service.app import create_app
from nextbest.service.settings import Settings


def serve(settings: Settings, progress: Callable[[str], None]) -> None:
    home = settings.models or _bundled(settings.cache_dir, progress)
    catalogue = Catalogue.from_folder(home)
    progress(f"Preparing {', '.join(catalogue.descriptions)} (the first start also compiles)")
    # Built here even for several workers: a bad model is refused once, and the compiling is shared.
    app = create_app(catalogue)
    if settings.workers == 1:
        uvicorn.run(app, host=settings.host, port=settings.port)
        return
    del app, catalogue
    os.environ["NEXTBEST_MODELS"] = str(home)
    uvicorn.run(
        f"{__name__}:{worker_app.__name__}",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
    )


def _bundled(cache: Path, progress: Callable[[str], None]) -> Path:
    if cache.exists():
        return train_bundled(cache, progress)
    # Training needs none of the planner's kernels, so another core can compile them meanwhile.
    script = (
        f"from {rehearse_planning.__module__} import {rehearse_planning.__name__} as run; run()"
    )
    with subprocess.Popen([sys.executable, "-c", script]):
        return train_bundled(cache, progress)


def worker_app() -> FastAPI:
    return create_app(Catalogue.from_folder(Path(os.environ["NEXTBEST_MODELS"])))
