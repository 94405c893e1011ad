"""Every error that nextbest raises on purpose.

NextbestError
├── SpecError           model.toml, or the estimator that it names, cannot be used
├── TableError          the training table cannot be used
│   └── FollowUpError   its follow-up is too short for the horizon
├── ModelFolderError    a trained model cannot be written, loaded or served
├── UnknownModelError   no served model answers to that name
├── ModelChangedError   the request pins a version that is no longer served
└── RequestError        the request has faults, all listed in `faults`
    └── EstimatorError  the user's own estimator crashed on it
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

_LISTED = 20
_QUOTED_LENGTH = 60


class NextbestError(Exception):
    """The root of the tree. Its message is written for the user, and says how to mend things."""


class SpecError(NextbestError):
    """model.toml, or the estimator that it names, cannot be used."""


class TableError(NextbestError):
    """The training table cannot be used."""


class FollowUpError(TableError):
    """The rows were not followed for long enough to give a risk at the horizon."""


class ModelFolderError(NextbestError):
    """A trained model cannot be written, loaded or served."""


class UnknownModelError(NextbestError):
    """No served model answers to that name."""


class ModelChangedError(NextbestError):
    """The request pins a version that is no longer served."""


@dataclass(frozen=True)
class Fault:
    """One bad field: its JSON pointer (RFC 6901), and what is wrong with it."""

    pointer: str
    detail: str

    @classmethod
    def at(cls, *path: object, detail: str) -> "Fault":
        parts = (str(part).replace("~", "~0").replace("/", "~1") for part in path)
        pointer = "".join(f"/{part}" for part in parts)
        return cls(pointer.encode(errors="backslashreplace").decode(), detail)


class RequestError(NextbestError):
    """The request has faults, all listed in `faults`."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__(faults)
        self.faults = tuple(faults)
        self.warnings: Sequence[Any] = ()
        """Over HTTP, the critical rules that fire in spite of the faults."""

    def __str__(self) -> str:
        return "; ".join(f"{fault.pointer or 'request'}: {fault.detail}" for fault in self.faults)


class EstimatorError(RequestError):
    """The user's own estimator crashed, with the exception in `__cause__`.

    Nobody can tell whether the request is to blame, so over HTTP it is a 500. It is a RequestError
    so that code which goes through many people loses only this one to it.
    """


def quoted(value: object) -> str:
    """A user's value, escaped and shortened so that it is safe to put in a message."""
    text = repr(value)
    return text if len(text) <= _QUOTED_LENGTH else f"{text[:_QUOTED_LENGTH]}..."


def listed(values: Iterable[object]) -> str:
    """The values, quoted and joined for a message. A long list ends in a count of the rest."""
    items = list(values)
    shown = ", ".join(map(quoted, items[:_LISTED]))
    return shown if len(items) <= _LISTED else f"{shown} and {len(items) - _LISTED} more"


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: its likely spelling, or else the choices."""
    names = list(known)
    close = get_close_matches(str(name)[:_QUOTED_LENGTH], names, n=1)
    return f"did you mean {quoted(close[0])}?" if close else f"use one of {listed(names)}"
