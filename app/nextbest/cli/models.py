"""Finding the model that a command names."""

from pathlib import Path

import nextbest
from nextbest.cli.console import say
from nextbest.model.bundled import train_bundled
from nextbest.service.settings import Settings
from nextbest.system import shipped


def open_model(name: str) -> nextbest.Model:
    """A trained model's folder or, if there is no such folder, a bundled model's name."""
    bundled = [spec.parent.name for spec in shipped("models").glob("*/model.toml")]
    if name in bundled and not Path(name).exists():
        return nextbest.load(train_bundled(Settings().cache_dir, say) / name)
    return nextbest.load(name)
