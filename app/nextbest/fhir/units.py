"""Converting between UCUM units, with Pint."""

import math
import re
import threading
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

# What records and people write in place of UCUM's own codes, in lower case and without spaces.
_SPELLINGS = {
    **dict.fromkeys(["mmhg", "mm[hg]"], "mm[Hg]"),
    **dict.fromkeys(["lb", "lbs", "[lb_us]", "pound", "pounds"], "[lb_av]"),
    **dict.fromkeys(["in", "inch", "inches"], "[in_i]"),
    **{unit.lower(): unit for unit in ("mg/dL", "mmol/L", "umol/L", "mL/min", "kg/m2", "kg", "cm")},
    "ft": "[ft_i]",
    "oz": "[oz_av]",
    "kg/m*2": "kg/m2",
}
# Laboratories have many ways to write an eGFR's "per 1.73 m²", which UCUM treats as an annotation.
_PER_BODY_SURFACE = re.compile(r"/[{(]?1[.,]73\}?[_.*]?(m\*{0,2}2|sq\.?m)?[})]?$", re.IGNORECASE)
_REMARK = re.compile(r"[(\[](calc|est|direct|measured)[a-z.]*[)\]]$", re.IGNORECASE)
_SYMBOLS = str.maketrans({"\u00b5": "u", "\u03bc": "u", "\u00b2": "2", "^": "", " ": ""})
_PLAUSIBLE = re.compile(r"(?!.*\d{4})[ -~]{1,40}")  # A huge exponent would take long to work out.
_lock = threading.Lock()


@cache
def _registry() -> Any:
    from ucumvert import PintUcumRegistry  # It takes about a second, and few records need it.

    return PintUcumRegistry()


def warm_up_units() -> None:
    _parsed("m")


def spelled(unit: str) -> str:
    """The unit in UCUM's spelling, and without annotations, which do not change its meaning."""
    plain = _PER_BODY_SURFACE.sub("", _REMARK.sub("", unit[:100].translate(_SYMBOLS)))
    return re.sub(r"/?\{[^}]*\}", "", _SPELLINGS.get(plain.lower(), plain)) or "1"


@lru_cache(256)
def _parsed(unit: str) -> Any:
    # The parser has many kinds of error for a unit that it does not know.
    with _lock, suppress(Exception):
        return _registry().from_ucum(unit) if _PLAUSIBLE.fullmatch(unit) else None
    return None


def contradict(code: str, shown: str) -> bool:
    """Whether a quantity's UCUM code and the unit that it shows to people are different units."""
    if spelled(code) == spelled(shown) or _parsed(spelled(shown)) is None:
        return False
    return not math.isclose(converted(1, shown, code) or 0, 1)


def converted(value: float, unit: str, wanted: str) -> float | None:
    """None if either unit is unknown, or if they measure different things."""
    if (unit := spelled(unit)) == (wanted := spelled(wanted)):
        return value
    source, target = _parsed(unit), _parsed(wanted)
    # Two ratios may be on different scales: an HbA1c of 48 mmol/mol is 6.5%, and not 4.8%.
    if source is None or target is None or getattr(source, "dimensionless", True):
        return None
    with _lock, suppress(TypeError, OverflowError, AttributeError):
        given = _registry().Quantity(value * source.magnitude, source.units)
        return float(given.to(target.units).magnitude / target.magnitude)
    return None
