// The one place that holds a patient. A view draws itself from `Desk.patient`, and keeps no copy.
//
// A patient is a plain object that is never altered: `change` makes a new one. Each view adds its own fields.

import { valueOf } from "./values.js";

export const MADE_UP = "This person is made up.";

const NOBODY = {
  /** By feature, `{given, unit, source}`: what was typed, chosen or read, in which unit, and what a record said of it. */
  entries: new Map(),
  /** Who they are, if they came from a record or a table. */
  name: "",
  /** A sentence, if the values are not wholly a real person's. */
  origin: "",
  recordNotes: [],
};

export class Desk {
  patient = NOBODY;
  model = null;
  /** Those who were cleared or left under another model, as `{model, patient}`. The latest is first. */
  setAside = [];
  /** Whether the latest of those is still the last real patient that was on the screen. */
  isJustCleared = false;
  #show;

  /** `show(how)` is called after every change. `how` tells a view whether to wait for more typing, or to move the focus. */
  constructor(show) {
    this.#show = show;
  }

  change(fields, how = {}) {
    this.patient = { ...this.patient, isUntouched: false, ...fields };
    this.isJustCleared &&= !isWorthKeeping(this.patient) && !this.patient.isUntouched;
    this.#show(how);
  }

  /** Nobody is ever thrown away: whoever was on the screen is set aside. */
  replace(next = {}, { model = this.model, ...how } = {}) {
    if (isWorthKeeping(this.patient)) [this.setAside, this.isJustCleared] = [[{ model: this.model, patient: this.patient }, ...this.setAside], true];
    [this.model, this.patient] = [model, NOBODY];
    this.change(next, { isNew: true, ...how });
  }

  /** Someone from a worklist keeps whatever was said of them when their `row` was last open. */
  open(next, how) {
    const kept = next.row && this.setAside.find(({ patient }) => patient.row === next.row);
    if (next.row && this.patient.row === next.row && !this.patient.isUntouched) this.#show(how);
    else if (kept) this.bringBack(kept);
    else this.replace(next, how);
  }

  bringBack(kept) {
    this.setAside = this.setAside.filter((each) => each !== kept);
    this.replace(kept.patient, { model: kept.model, focus: true });
  }

  discard(kept) {
    [this.setAside, this.isJustCleared] = [this.setAside.filter((each) => each !== kept), false];
    this.#show({});
  }

  get hasAnyone() {
    return isWorthKeeping(this.patient) || this.setAside.length > 0;
  }
}

const isFilled = ({ given }) => given != null && given !== "";

/** A worklist's entries are only its limits, so it counts once it has a `table`. Someone `isUntouched` is still there in that table. */
function isWorthKeeping({ entries, drafts = [], origin, table, isUntouched }) {
  if (table !== undefined) return table !== null;
  return origin !== MADE_UP && !isUntouched && [...entries.values(), ...drafts.values()].some(isFilled);
}

export const entriesOf = (instance) => new Map(Object.entries(instance).map(([name, given]) => [name, { given }]));

/** The values that are known, in the features' own units. A retrained model may lack a feature. */
export function instanceOf(entries, features) {
  const values = [...entries].filter(([name]) => features.has(name)).map(([name, entry]) => [name, valueOf(features.get(name), entry)]);
  return Object.fromEntries(values.filter(([, value]) => value !== null));
}

/** A copy of the map, in which the key has this value or, if it is undefined, is gone. */
export function withKey(map, key, value) {
  const copy = new Map(map);
  if (value === undefined) copy.delete(key);
  else copy.set(key, value);
  return copy;
}
