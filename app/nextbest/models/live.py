"""A worker's catalogue, which follows the mirror's copy."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nextbest.errors import ModelFolderError
from nextbest.models.catalogue import Catalogue
from nextbest.models.folder import MANIFEST, stamp
from nextbest.models.model import Model, load_mapped
from nextbest.models.warm_up import warm_up


class LiveCatalogue:
    """A request keeps the model that it began with. A new one is warm before it is swapped in."""

    def __init__(self, copy: Path, announce: Callable[[Catalogue], None]) -> None:
        self._copy, self._announce = copy, announce
        self._loaded: dict[Path, tuple[object, Model]] = {}
        self.catalogue = Catalogue([])
        self._load()

    def refresh(self) -> None:
        # The mirror may be halfway through its next change. The next look will find it whole.
        with suppress(OSError, ModelFolderError):
            self._load()

    def _load(self) -> None:
        loaded = {}
        for manifest in sorted(self._copy.glob(f"*/{MANIFEST}")):
            place, now = manifest.parent, stamp(manifest.parent)
            if place in self._loaded and self._loaded[place][0] == now:
                loaded[place] = self._loaded[place]
            else:
                loaded[place] = now, load_mapped(place)
                warm_up(loaded[place][1])
        if loaded != self._loaded:
            self.catalogue = Catalogue(model for _, model in loaded.values())
            self._loaded = loaded
            self._announce(self.catalogue)
