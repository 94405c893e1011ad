"""Audit trails, read into a temporary SQLite database so that memory does not grow with them.

The database has no name on disk, and holds each subject only as a digest.
"""

import gzip
import hashlib
import json
import re
import sqlite3
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats
from nextbest.errors import NextbestError, RequestError, listed, quoted
from nextbest.model import Model
from nextbest.spec.values import Choices, tidy

Json = Mapping[str, Any]

_LONGEST_LINE = 2**27
_VISIT_SECONDS, _MOST_AT_ONCE = 600, 12
_MOST_SAMPLED, _MOST_SAMPLED_CELLS = 50_000, 4_000_000
_CLIENT_LEFT = 499
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_TABLES = """
CREATE TABLE calls (digest PRIMARY KEY, time, route, version, status) WITHOUT ROWID;
CREATE TABLE visits (id PRIMARY KEY, time, subject, version, state, has_gaps, row, faulty, risk,
    benefit, steps) WITHOUT ROWID;
CREATE INDEX by_subject ON visits (subject, time) WHERE subject IS NOT NULL;
"""
# A later call of one visit has more values, but may be one that gives no steps.
_ADD_VISIT = """
INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    version = excluded.version, state = excluded.state, has_gaps = excluded.has_gaps,
    row = excluded.row, faulty = excluded.faulty, risk = excluded.risk,
    benefit = coalesce(excluded.benefit, benefit), steps = coalesce(excluded.steps, steps)
"""


class _Told(NamedTuple):
    """What one person sent, and what they were told."""

    subject: object
    values: Json
    answer: Json | None
    faults: Sequence[str] | None = None
    """The names at fault, if they got an error."""


class Sample(NamedTuple):
    """Visits that are evenly spread over the trail, in order of time. An unknown value is NaN."""

    times: Floats
    rows: Floats
    faulty: Bools
    """(visits, features): those for which the person got an error."""
    is_read: Bools
    """Whether the person got no error."""
    is_refused: Bools
    risks: Floats
    """Only those of the versions that are judged."""


@dataclass
class Trail:
    """One model's calls, and its visits. A visit is some calls that add to one person's values."""

    model: Model
    files: list[Path] = field(default_factory=list)
    damaged_lines: int = 0
    other_models: Counter[str] = field(default_factory=Counter)
    feedback: Counter[str] = field(default_factory=Counter)
    db: sqlite3.Connection = field(default_factory=partial(sqlite3.connect, ""))
    _open: defaultdict[object, deque[bytes]] = field(
        default_factory=lambda: defaultdict(partial(deque, maxlen=_MOST_AT_ONCE))
    )
    """By caller, the latest visits that have no subject."""

    def read(self, places: Sequence[Path]) -> None:
        self.db.executescript(_TABLES)
        for path in dict.fromkeys(path.resolve() for place in places for path in _files_of(place)):
            sound, damaged = self._read_file(path)
            # A folder may also hold what is no trail, such as an earlier report.
            if sound or path in map(Path.resolve, places):
                self.files.append(path)
                self.damaged_lines += damaged
        if not self.one("SELECT count(*) FROM calls WHERE version != ''"):
            found = f"only to {listed(self.other_models)}" if self.other_models else "nor any other"
            raise NextbestError(f"the trail has no call to {quoted(self.model.name)}, {found}")

    def one(self, query: str, *values: object) -> Any:
        return self.db.execute(query, values).fetchone()[0]

    @property
    def judged_versions(self) -> str:
        """A pattern for LIKE. Risks are judged for the model's own version, if it gave any."""
        query = "SELECT EXISTS (SELECT 1 FROM visits WHERE version = ? AND risk IS NOT NULL)"
        return self.model.version if self.one(query, self.model.version) else "%"

    def sample(self) -> Sample:
        """Ties in time are broken by the digest, since a batch may be sorted by a feature."""
        width, count = len(self.model.schema), self.one("SELECT count(*) FROM visits")
        step = -(-count // min(_MOST_SAMPLED, _MOST_SAMPLED_CELLS // width)) or 1
        query = """SELECT time, row, faulty, state, CASE WHEN version LIKE ? THEN risk END
            FROM visits ORDER BY time, id"""
        found = enumerate(self.db.execute(query, [self.judged_versions]))
        kept = [visit for at, visit in found if at % step == 0]
        times, rows, faulty, states, risks = zip(*kept, strict=True) if kept else [()] * 5
        return Sample(
            np.array(times, np.float64),
            np.frombuffer(b"".join(rows)).reshape(-1, width),
            np.frombuffer(b"".join(faulty), np.bool_).reshape(-1, width),
            np.isin(states, ["answered", "refused"]),
            np.isin(states, ["refused"]),
            np.array(risks, np.float64),
        )

    def count_strangers(self, subjects: Sequence[object]) -> int:
        query = "SELECT EXISTS (SELECT 1 FROM visits WHERE subject = ?)"
        return sum(not self.one(query, key_of(subject)) for subject in subjects)

    def first_risks(self, subjects: Sequence[object]) -> tuple[Floats, Floats, Floats]:
        """Each subject's first risk or NaN, its plan's benefit, and their values then."""
        query = """SELECT risk, benefit, row FROM visits
            WHERE subject = ? AND version LIKE ? AND risk IS NOT NULL ORDER BY time LIMIT 1"""
        versions, nobody = (
            self.judged_versions,
            (None, None, np.full(len(self.model.schema), np.nan)),
        )
        found = [
            self.db.execute(query, [key_of(s), versions]).fetchone() or nobody for s in subjects
        ]
        risks, benefits = np.array([each[:2] for each in found], np.float64).T
        return risks, np.nan_to_num(benefits), np.array([np.frombuffer(each[2]) for each in found])

    def _read_file(self, path: Path) -> tuple[int, int]:
        """The counts of its sound and its damaged lines."""
        sound = damaged = 0
        try:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                for line in filter(bytes.strip, iter(partial(file.readline, _LONGEST_LINE), b"")):
                    try:
                        self._add(json.loads(line), _digest(line.strip()))
                        sound += 1
                    except _DAMAGE:
                        damaged += 1
        except (EOFError, zlib.error, gzip.BadGzipFile):
            damaged += 1
        except OSError as error:
            raise NextbestError(f"cannot read {path}: {error.strerror}") from None
        return sound, damaged

    def _add(self, line: Json, digest: bytes) -> None:
        time, status = (
            datetime.fromisoformat(line["time"]).timestamp(),
            int(line.get("status", 200)),
        )
        if line["model"] not in (self.model.name, ""):
            self.other_models[str(line["model"])] += 1
            return
        route = re.sub(r"(?<=^/cds-services)/[^/]+", "", line["path"])
        version, people = str(line["model_version"]), list(self._people(line, route))
        visits = [self._visit(each) for each in people]
        call = digest, time, route, version, status
        # A rotator that copies the file may leave one line in two of them.
        if (
            status == _CLIENT_LEFT
            or not self.db.execute(
                "INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)", call
            ).rowcount
        ):
            return
        if route.endswith("/feedback") and status == 200:
            self.feedback.update(str(each["outcome"]) for each in line["request"]["feedback"])
        for at, (told, visit) in enumerate(zip(people, visits, strict=True)):
            name, subject = _digest(b"%d %b" % (at, digest)), key_of(told.subject)
            if len(people) == 1 and told.faults is None:
                is_interview, opened = route == "/diagnose", self._open[str(line["caller"])]
                same = self._same_visit(opened, subject, (time, version), visit[2], is_interview)
                name, is_newer = same or (name, True)
                if name in opened:
                    opened.remove(name)
                if not (subject or (is_interview and (told.answer or {})["action"] != "request")):
                    opened.append(name)
                if not is_newer:
                    continue
            self.db.execute(_ADD_VISIT, (name, time, subject, version, *visit))

    def _same_visit(
        self,
        opened: Sequence[bytes],
        subject: bytes | None,
        when: tuple[float, str],
        packed: bytes,
        is_interview: bool,
    ) -> tuple[bytes, bool] | None:
        """The visit that a call belongs to, if any, and whether the call is its last word so far.

        A call that changes a value may be a what-if, so it never replaces the risk that was given.
        """
        (time, version), row = when, np.frombuffer(packed)
        who = "subject = ?" if subject else f"id IN ({', '.join('?' * len(opened))})"
        query = (
            f"SELECT id, time, row FROM visits WHERE {who} AND time BETWEEN ? AND ? AND version = ?"
        )
        span = time - _VISIT_SECONDS, time + _VISIT_SECONDS
        found = self.db.execute(
            f"{query} ORDER BY time DESC LIMIT 20",
            [*([subject] if subject else opened), *span, version],
        )
        fits: list[tuple[int, bytes, bool]] = []
        for name, then, stored in found:
            is_known = ~np.isnan(other := np.frombuffer(stored))
            if np.array_equal(row[is_known], other[is_known]):
                fits.append((int(is_known.sum()), name, True))
            elif subject and (is_interview or np.all(np.isnan(row) | (row == other))):
                fits.append((-1, name, is_interview and time > then))
        return max(fits)[1:] if fits else None

    def _people(self, line: Json, route: str) -> Iterator[_Told]:
        if "status" in line:
            if line["features"]:
                yield _Told(None, {}, None, line["features"])
            return
        request, answer = line["request"], line["answer"]
        subject = line.get("subject", request.get("subject"))
        if basis := line.get("basis"):
            yield _Told(subject, basis["instance"], basis["answer"])
        elif route in ("/predict", "/recommend", "/diagnose"):
            yield _Told(subject, request.get("instance") or request.get("observed") or {}, answer)
        elif route == "/recommend/frontier":
            usual = self.model.fitted.settings.budget
            plan = min(answer["plans"], key=lambda plan: abs(plan["budget"] - usual))
            yield _Told(subject, request["instance"], plan)
        elif route in ("/recommend/batch", "/recommend/worklist"):
            results = dict(enumerate(answer.get("results", [])))
            for kind in ("chosen", "unranked", "left_out"):
                results |= {each["index"]: each for each in answer.get(kind, [])}
            for at, instance in enumerate(request["instances"]):
                values, result = instance if isinstance(instance, dict) else {}, results.get(at, {})
                plan = result.get("plan") or ({"applies": False} if result else None)
                if plan and route == "/recommend/worklist":
                    plan = plan | {
                        "risk_before": None
                    }  # Only the chosen have one, and theirs are high.
                faults = [each["pointer"].rpartition("/")[2] for each in result.get("errors", [])]
                yield _Told(values.get("subject"), values, plan, faults or None)

    def _visit(self, told: _Told) -> tuple[Any, ...]:
        """The columns of `visits` from `state` on."""
        schema, answer = self.model.schema, told.answer or {}
        row = np.full(len(schema), np.nan)
        faulty = np.array([feature.name in (told.faults or ()) for feature in schema])
        state = "answered" if answer.get("applies", True) else "refused"
        if told.faults is not None:
            # A failed call is counted among the calls, and here only for the features at fault.
            return (
                "error" if told.answer else "failed",
                False,
                row.tobytes(),
                faulty.tobytes(),
                None,
                None,
                None,
            )
        try:
            values = {name: v for name, v in told.values.items() if name in schema.columns}
            known = schema.encode(values, Faults(), "instance")
        except RequestError:
            known = {}
        row[list(known)] = list(known.values())
        needed = (at for at, feature in enumerate(schema) if not feature.is_optional)
        has_gaps = "action" not in answer and any(at not in known for at in needed)
        risk, benefit = self._risk(answer), (answer.get("benefit") or {}).get("estimate")
        figures = (None if each is None else float(each) for each in (risk, benefit))
        return state, has_gaps, row.tobytes(), faulty.tobytes(), *figures, self._steps(answer)

    def _risk(self, answer: Json) -> float | None:
        """An interview's is its last chance of the class that is sought, if there are two."""
        manifest, risk = self.model.manifest, answer.get("risk", answer.get("risk_before"))
        if not manifest.spec.recommend and answer.get("action") != "request":
            risk = (answer.get("posterior") or {}).get(sought_class(self.model))
        if risk is not None and not 0 <= risk <= 1:
            raise ValueError("a risk is no probability")
        return None if risk is None else float(risk)

    def _steps(self, answer: Json) -> str | None:
        """Their labels, as JSON. It is None for an answer that could have none."""
        spec, labels = self.model.manifest.spec, {f.name: f.label for f in self.model.schema}
        if "changes" in answer:
            steps = [f"Change: {labels.get(c['feature'], c['feature'])}" for c in answer["changes"]]
            return json.dumps(
                sorted([*steps, *(str(a["label"]) for a in answer.get("actions", []))])
                or ["No step"]
            )
        if answer.get("action") == "request":
            return json.dumps([f"Obtain: {labels.get(answer['feature'], answer['feature'])}"])
        if answer.get("action") == "classify":
            return json.dumps([f"Class: {spec.target.label(answer['diagnosis'])}"])
        return json.dumps(["Refer"]) if "action" in answer else None


def sought_class(model: Model) -> str:
    """The class whose chance is the risk. Without `avoid`, it is the one that is worst to miss."""
    spec, classes = model.manifest.spec, model.manifest.classes
    if spec.target.avoid is not None:
        return classes[Choices(classes).position(spec.target.avoid)]
    costs = spec.diagnose.error_cost if spec.diagnose else None
    if isinstance(costs, Mapping) and set(classes) <= costs.keys():
        return max(classes, key=lambda name: max(costs[name].values()))
    return classes[0 if spec.has_pretest else 1]


def key_of(subject: object) -> bytes | None:
    """A spreadsheet may hold the number 17 for the text "17"."""
    text = str(tidy(subject) if isinstance(subject, float) else subject).strip()
    return None if subject is None or not text else _digest(text.encode(errors="replace"))


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=12).digest()


def _files_of(place: Path) -> list[Path]:
    """All in a folder, or else a file with its rotations and its file of errors."""
    if place.is_dir():
        return sorted(path for path in place.rglob("*") if path.is_file())
    if not place.exists():
        raise NextbestError(f"cannot read {place}: there is no such file or folder")
    starts = tuple(f"{place.name}{mark}" for mark in ".-")
    beside = (path for path in place.parent.iterdir() if path.name.startswith(starts))
    return [*sorted(path for path in beside if path.is_file()), place]
