"""Writing a draft as a commented model.toml."""

import json
import os
import re
import textwrap
from pathlib import Path

from nextbest.errors import quoted
from nextbest.spec.model_toml import TableSpec
from nextbest.spec.values import tidy
from nextbest.training.drafting.columns import Column
from nextbest.training.drafting.draft import Draft, OneHotGroup

_SERVICES = """\
# /recommend and /predict. Remove this table to serve neither.
[recommend]
budget = 2                     # The effort that a plan may spend, unless the request says.
# max_changes = 3              # The most features that one plan changes.
# estimator = "model.joblib"   # Your own fitted classifier, in place of a forest trained here.

# /diagnose. Remove this table if you do not need it, and training is quicker.
[diagnose]
error_cost = 1000              # What a wrong class costs. A test costs its `price`, by default 1.

# Every feature starts as fixed, so no plan can change anything yet. For one that a person can
# change, set role = "direct" and a cost for each direction that is allowed. A move from the
# table's 5th percentile to its 95th costs that much. Other keys that help:
#   role = "indirect"          it follows from the others, as cholesterol does from diet
#   label = "Cigarettes"       and unit = "per day", for people
#   min = 0                    and max: what is possible at all. Other input is refused.
#   advise_min = 0             and advise_max: how far advice may go. Default: those percentiles.
#   type = "ordinal"           for a category whose values you have put in order"""


def as_toml(draft: Draft, home: Path) -> str:
    """The file's text. It will go into the folder `home`, so its data path is relative to that."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", draft.path.stem).strip("_.-")[:100] or "model"
    data = Path(os.path.relpath(draft.path.resolve(), home.resolve())).as_posix()
    top = [
        "# Drafted by `nextbest init`. Lines that say CHECK need your eye.",
        f"name = {_value(name)}",
        '# title = ""                   # The outcome in words, as a patient should read it.',
        f"data = {_value(data)}",
    ]
    parts = [top, _table(draft.table), _target(draft), [_SERVICES], *map(_feature, draft.columns)]
    parts += map(_rule, draft.groups)
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _table(table: TableSpec) -> list[str]:
    keys = table.model_dump(exclude_defaults=True)
    return ["[table]", *(f"{key} = {_value(value)}" for key, value in keys.items())] if keys else []


def _target(draft: Draft) -> list[str]:
    target, counts = draft.target, draft.class_counts
    lines = ["[target]", f"column = {_value(target.column)}"]
    if draft.target_remark:
        lines += _comment(f"CHECK: it {draft.target_remark}.")
    if target.at_most is None:
        sizes = ", ".join(f"{quoted(name)} ({count:,} rows)" for name, count in counts.items())
        lines += _comment(f"CHECK: the class whose probability is the risk, among {sizes}.")
    else:
        lines += _comment(
            "CHECK: the column is a number, so the outcome is whether it is `at_most` (or "
            f"`at_least`) a limit. This one holds for {counts['true']:,} of "
            f"{sum(counts.values()):,} rows. With no limit, each number would be a class."
        )
        lines.append(f"at_most = {_value(tidy(target.at_most))}")
    lines.append(f"avoid = {_value(target.avoid)}")
    lines.append(
        '# labels = {}                  # What people read for each class, as in {1 = "ill"}.'
    )
    for key in ("missing", "person", "weight"):
        lines += [f"{key} = {_value(value)}"] if (value := getattr(target, key)) else []
    if target.time:
        lines.append(
            '# time_unit = "days"           # Or weeks, months or years, for people to read.'
        )
        lines += _comment(
            "CHECK: the follow-up time, and a horizon in its units. The risk is that of the event "
            "by then. If the column is something else, remove both lines."
        )
        horizon = f"horizon = {_value(tidy(target.horizon))}" if target.horizon else "# horizon = "
        lines += [f"time = {_value(target.time)}", horizon]
    if target.competing:
        # A wrong guess would give a plausible wrong risk, so training waits for the user's word.
        lines += _comment(
            "CHECK: the values that rule the event out, such as another cause of death. The one "
            "value that is left means that follow-up ended without an event, as by being alive or "
            "lost. If this guess is right, remove its #."
        )
        lines.append(f"# competing = {_value(target.competing)}")
    return lines


def _feature(column: Column) -> list[str]:
    name, feature = column.name, column.feature
    remark = []
    if column.remark:
        verdict = "kept" if column.is_used else "left out"
        remark = _comment(f"CHECK: {quoted(name)} is {verdict}. It {column.remark}.")
    if feature is None:
        return remark
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)
    lines = [f"[features.{key}]", f'type = "{feature.type}"']
    if feature.values:
        lines.append(f"values = {_value(feature.values)}")
    if feature.missing:
        lines.append(f"missing = {_value(feature.missing)}")
    codes = [f"# missing = {_value(column.likely_codes)}"] if column.likely_codes else []
    codes += [f"# recode = {{{code} = 0}}" for code in column.likely_zeros[:1]]
    if not column.is_used:
        return [*remark, *(f"# {line}" for line in lines), *codes]
    cost = "cost_switch = 1" if feature.values else "cost_down = 1                # Or cost_up."
    return [*remark, *lines, '# role = "direct"', f"# {cost}"]


def _rule(group: OneHotGroup) -> list[str]:
    name = re.sub(r"[^A-Za-z0-9]+", "_", f"one_of_{group.names[0]}")
    rule = [f"# [rules.{name}]", f"# require = {_value(group.requirement)}"]
    return _comment(f"CHECK: {group.remark}") + rule


def _value(value: object) -> str:
    """A TOML value. JSON's syntax serves, except that TOML also needs DEL to be escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")
