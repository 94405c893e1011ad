"""Where training finds what a spec refers to: in files beside it, or in the caller's hands."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from nextbest.errors import TableError
from nextbest.spec.model_toml import Spec, checked_spec, read_spec
from nextbest.tables.table import Source


@dataclass(frozen=True)
class Sources:
    home: Path = Path()
    """The folder that the spec's paths are relative to."""
    data: Source | None = None
    estimator: Any = None
    held_out: Source | None = None


def gather(spec: Any, data: Any, estimator: Any, held_out: Any) -> tuple[Spec, Sources]:
    """The arguments of `nextbest.train`."""
    given = {"estimator": estimator, "held_out": held_out}
    keys = {key: "(passed in Python)" for key, value in given.items() if value is not None}
    if isinstance(spec, Mapping):
        settings, home = checked_spec(spec, "the spec", **keys), Path()
    else:
        settings, home = read_spec(Path(spec), **keys), Path(spec).parent
    return settings, Sources(home, _table(data, "data"), estimator, _table(held_out, "held_out"))


def _table(table: Any, name: str) -> Source | None:
    if table is None or isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, str | os.PathLike):
        return Path(table)
    raise TableError(f"{name} must be a pandas DataFrame or a path, not {type(table).__name__}")
