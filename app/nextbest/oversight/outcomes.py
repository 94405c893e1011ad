"""A local table of outcomes, which may name its columns, and count time, in its own way."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError
from scipy.special import logit

from nextbest.arrays import Floats
from nextbest.errors import SpecError, TableError, listed, quoted
from nextbest.model import Model
from nextbest.oversight.trail import Trail, key_of, sought_class
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import NO_COLUMN, Spec, TargetSpec, by_key
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.header import require
from nextbest.tables.table import Table
from nextbest.training.data.columns import ColumnReader, plain_number
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.layout import is_follow_up
from nextbest.training.data.target import avoided_class, classes_in, read_labels, weighted
from nextbest.training.defaults import complete
from nextbest.training.evaluate.validation import Scored

_DAYS = {"day": 1, "week": 7, "month": 365.25 / 12, "year": 365.25}
_LONGEST_IN_HORIZONS = 3
_SUBJECT = "subject"
_ABOUT_TIME = re.compile(
    r"([\W_]*(fu|follow|up|time|at|risk|to|event|person|observed|duration|(day|week|month|year|yr)s?))+"
)
_DATE = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}"


@dataclass(frozen=True)
class Outcomes:
    """The table, and what the user says of it. The rest is as in the model's spec."""

    path: Path
    column: str | None = None
    time: str | None = None
    horizon: float | None = None
    competing: list[str] | None = None

    def spec_for(self, model: Model) -> Spec:
        """The model's spec, with the [target] that describes this table."""
        spec = model.manifest.spec
        target, column = spec.target, self.column or spec.target.column
        if column == NO_COLUMN:
            raise SpecError("this model names no outcome column; name it with --target")
        wanted = [column, *filter(None, [self.time])]
        table = Table(self.path, [*wanted, *target.columns, *model.schema.columns], spec.table)
        require(wanted, table.columns, table.name, "; name yours with --target or --time")
        cells, event = (
            table.to_frame(),
            sought_class(model) if target.avoid is None else target.avoid,
        )
        time = self.time or (target.time if target.time in cells else None)
        if time is None and not target.condition:
            others = cells.drop(columns=[*model.schema.columns, column], errors="ignore")
            time = self._follow_up(others, cells[column].map(Choices([event]).find).notna())
        if time is None and (self.horizon or self.competing or target.time):
            raise TableError(f"{self.path} needs a column of follow-up times; name it with --time")
        is_open = self.competing or target.competing or target.condition or target.missing
        if time and not is_open and set(_numbers(cells[column]).tolist()) >= {0, 1, 2}:
            raise TableError(
                f"{self.path}: {quoted(column)} has more than two values; name any that rules the "
                "event out, such as another cause of death, with --competing"
            )
        keys: dict[str, object] = {
            "column": column,
            "avoid": event,
            "time": time,
            "time_unit": None,
        }
        keys |= {key: None for key in ("weight", "person") if getattr(target, key) not in cells}
        horizon = time and (self.horizon or self._horizon(spec, time, _numbers(cells[time])))
        keys |= {"horizon": horizon, "competing": self.competing or target.competing}
        try:
            return spec.model_copy(update={"target": TargetSpec(**target.model_dump() | keys)})
        except ValidationError as error:
            raise SpecError(by_key(error, ["target"]).strip()) from None

    def assumption(self, model: Model, target: TargetSpec) -> str | None:
        """What was taken for granted about the follow-up. A wrong guess skews every figure."""
        spec = model.manifest.spec
        if target.time is None and spec.lifetime:
            return (
                "The table has no follow-up times, so everyone is taken to have been followed for "
                f"{spec.lifetime.horizon:g} years. If not, name such a column with --time."
            )
        if (
            not target.time
            or self.horizon
            or target.time == spec.target.time
            or _unit_of(target.time)
        ):
            return None
        return (
            f"The horizon is taken to be {target.horizon:g} in the units of {quoted(target.time)}. "
            "If it is not, give it with --horizon."
        )

    def _follow_up(self, others: pd.DataFrame, had_event: pd.Series) -> str | None:
        """To overlook it would count those who left early as free of the event."""
        events = had_event.to_numpy(np.float64)
        found = [
            name
            for name, cells in others.items()
            if is_follow_up(name, times := _numbers(cells), events)
            or (_ABOUT_TIME.fullmatch(name.lower()) and len(np.unique(times[times >= 0])) > 2)
        ]
        dates = [n for n, c in others.items() if c.astype(str).str.match(_DATE).mean() > 0.5]
        if not found and len(dates) > 1:
            raise TableError(
                f"{self.path} has the dates {listed(dates)}. If those bound the follow-up, add a "
                "column of its length, such as follow_up_days. If not, remove them"
            )
        if len(found) > 1:
            raise TableError(f"{self.path}: say with --time which of {listed(found)} is follow-up")
        return found[0] if found else None

    def _horizon(self, spec: Spec, time: str, times: Floats) -> float:
        """The model's horizon, in the units of the column."""
        target, asked = spec.target, f"give the risk's horizon in the units of {quoted(time)}"
        horizon, unit = target.horizon, _unit_of(target.time_unit or target.time or "")
        if horizon is None and spec.lifetime:
            horizon, unit = spec.lifetime.horizon, "year"
        if horizon is None:
            raise TableError(f"{self.path} has follow-up times, so {asked} with --horizon")
        if unit and (own := _unit_of(time)):
            return horizon * _DAYS[unit] / _DAYS[own]
        if (
            time != target.time
            and (longest := np.nanmax([0, *times])) > _LONGEST_IN_HORIZONS * horizon
        ):
            raise TableError(
                f"{self.path}: {quoted(time)} runs to {longest:g}, and the model's horizon is "
                f"{horizon:g}{f' {unit}s' if unit else ''}; {asked} with --horizon"
            )
        return horizon

    def joined(self, trail: Trail) -> "Joined":
        """The outcomes of those whom the trail gave a risk. No message names a subject."""
        spec = self.spec_for(trail.model)
        table = Table(self.path, [_SUBJECT, *spec.target.columns], spec.table)
        require([_SUBJECT], table.columns, table.name)
        reader, target = ColumnReader(table), spec.target
        reader.cells = reader.cells.drop_duplicates([_SUBJECT, *target.columns])
        if (twice := reader.cells[_SUBJECT].map(key_of).dropna().duplicated()).any():
            raise TableError(
                f"{table.name}: row {twice.idxmax()} gives a subject a second, different outcome"
            )
        reader.find_decimal_marks(dict.fromkeys(target.columns, plain_number(reader)))
        classes = classes_in(target, trail.model.manifest.classes, reader)
        labels = read_labels(target, classes, reader)
        reader.raise_any()
        risks, benefits, rows = trail.first_risks(reader.cells[_SUBJECT].tolist())
        if not (is_joined := ~np.isnan(labels + risks)).any():
            raise TableError(f"no subject with an outcome in {table.name} got a risk in the trail")
        # The risk sums up how those who left early differ from the others.
        log_odds = logit(risks[is_joined].clip(1e-6, 1 - 1e-6))
        schema = Schema([complete("risk", FeatureSpec(), log_odds)])
        origin = table, np.flatnonzero(is_joined)
        data = Dataset(schema, log_odds[:, None], labels[is_joined].astype(int), classes, 0, origin)
        data = weighted(data, target, reader, is_joined)
        assert data.origin
        kept, happened = data.origin[1], data.labels == avoided_class(target, data.classes)
        scored = Scored(happened, risks[kept], data.row_weights, data.persons)
        remarks = list(filter(None, [self.assumption(trail.model, target)]))
        if strangers := trail.count_strangers(reader.cells[_SUBJECT].tolist()):
            remarks.append(
                f"{strangers:,} of {len(labels):,} subjects in the table are not in the trail. If "
                "they should be, check that a spreadsheet has not dropped their leading zeros."
            )
        counts = data.censored, int((~is_joined).sum())
        return Joined(scored, benefits[kept], rows[kept], *counts, target, remarks)


@dataclass(frozen=True)
class Joined:
    scored: Scored
    benefits: Floats
    rows: Floats
    censored: int
    unmatched: int
    """The table's rows that have no outcome, or no risk in the trail."""
    target: TargetSpec
    remarks: list[str]


def _numbers(cells: pd.Series) -> Floats:
    numbers = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
    return np.asarray(numbers, np.float64)


def _unit_of(name: str) -> str | None:
    found = re.search("|".join(_DAYS), name.lower().replace("yr", "year"))
    return found[0] if found else None
