// The form that describes the person.

import { button, fill, formOf, h, newId } from "../dom.js";
import { Field } from "../field.js";
import * as words from "../words.js";
import { PasteBox } from "./paste.js";

const GROUPS = { fixed: "Background", indirect: "Measurements", direct: "What can change" };
const MANY_FIELDS = 30;
const MADE_UP = "This person is made up.";
const EDITED = "These values began as a made-up example.";

export class PersonForm {
  #fields;
  #derived;
  #sources = new Map(); // By feature, what a health record said of it, until it is edited.
  #recordNotes = [];
  #filter = h("input", { type: "search", id: newId(), autocomplete: "off" });
  #summary = h("p", { class: "error", role: "alert" });
  #origin = h("p", { class: "quiet small" });
  #patient = h("p", { class: "patient" });
  #fromRecord = h("div");
  #paste;

  /** `on` has `edit`, `submit`, and `replace`, which is given a wholly new `person`. */
  constructor(info, on) {
    // The service computes derived features, so the form neither shows nor sends them.
    this.#derived = info.features.filter(({ role }) => role === "derived");
    const entered = info.features.filter(({ role }) => role !== "derived");
    const units = new Map(Object.entries(info.other_units));
    this.#fields = new Map(entered.map((feature) => [feature.name, new Field(feature, units.get(feature.name))]));
    for (const [name, { element }] of this.#fields) {
      element.addEventListener("input", () => {
        this.#origin.textContent &&= EDITED;
        if (this.#sources.delete(name)) this.#fields.get(name).remarks = [];
        on.edit();
      });
    }
    this.#filter.addEventListener("input", () => this.#showMatches());
    this.#paste = new PasteBox(info, on.replace);
    const example = () => on.replace({ instance: info.example, origin: MADE_UP });
    const filter = h("div", { class: "field" }, h("label", { for: this.#filter.id }, "Find a field"), this.#filter);
    this.element = formOf(
      { class: "card person", "aria-label": "The person" },
      on.submit,
      h("h2", {}, "The person"),
      this.#patient,
      h("div", { class: "row" }, button("Example person", example), button("Clear", () => on.replace({}))),
      this.#origin,
      this.#paste.element,
      this.#fromRecord,
      this.#fields.size > MANY_FIELDS && filter,
      h("div", { class: "fields" }, Object.entries(GROUPS).map((group) => this.#group(...group))),
      h("div", { class: "submit" }, this.#summary, h("button", { class: "primary" }, "Make a plan")),
    );
  }

  /** A sentence, if the values are not wholly a real person's. */
  get origin() {
    return this.#origin.textContent;
  }

  /** Their name, if the values are from a record. */
  get patient() {
    return this.#patient.textContent;
  }

  get instance() {
    return Object.fromEntries([...this.#fields].map(([name, { value }]) => [name, value]).filter(([, value]) => value !== null));
  }

  get hasPatient() {
    return Object.keys(this.instance).length > 0 && this.origin !== MADE_UP;
  }

  /** What casts doubt on the values, in the form of the service's warnings. */
  get warnings() {
    const fromRecord = [...this.#recordNotes, ...[...this.#sources.values()].flatMap(({ faults }) => faults)];
    const suspects = [...this.#fields.keys()].filter((name) => this.#fields.get(name).isSuspect);
    return [...fromRecord.map((message) => ({ message })), ...suspects.map((feature) => ({ code: "suspect", feature }))];
  }

  get otherUnits() {
    return new Map([...this.#fields].map(([name, field]) => [name, field.otherUnit]).filter(([, other]) => other?.text));
  }

  /** Each value as it was entered, with its date if it is from a record. */
  get valuesInWords() {
    return Object.entries(this.instance).map(([name, value]) => {
      const [{ feature, otherUnit: other }, date] = [this.#fields.get(name), this.#sources.get(name)?.date];
      const text = other ? `${feature.label}: ${words.withUnit(other.text, other.unit)}` : words.finding(feature, value);
      return date ? `${text} (${date})` : text;
    });
  }

  get person() {
    return { instance: this.instance, otherUnits: this.otherUnits, origin: this.origin, patient: this.patient, sources: [...this.#sources], recordNotes: this.#recordNotes };
  }

  set person({ instance = {}, otherUnits = [], origin = "", patient = "", sources = [], recordNotes = [] }) {
    const given = new Map(Object.entries(instance));
    for (const [name, field] of this.#fields) field.value = given.get(name);
    for (const [name, other] of otherUnits) if (this.#fields.has(name)) this.#fields.get(name).otherUnit = other;
    [this.#sources, this.#recordNotes] = [new Map(sources), recordNotes];
    [this.#origin.textContent, this.#summary.textContent, this.#filter.value] = [origin, "", ""];
    this.#patient.textContent = patient;
    fill(this.#fromRecord, recordNotes.length > 0 && h("ul", { class: "notice" }, recordNotes.map((note) => h("li", {}, note))));
    this.#showMatches();
    this.#paste.clear();
  }

  focus(name) {
    this.#filter.value = "";
    this.#showMatches();
    this.#fields.get(name).input.focus();
  }

  showFaults(faults, { focus = false, summary = "" } = {}) {
    for (const [name, field] of this.#fields) field.error = faults.get(name) ?? "";
    const wrong = [...this.#fields.keys()].filter((name) => faults.has(name));
    const derived = this.#derived.filter(({ name }) => faults.has(name)).map(({ name, label }) => `${label} ${faults.get(name)}.`);
    const labels = wrong.map((name) => this.#fields.get(name).feature.label);
    this.#summary.textContent = [summary, wrong.length ? `Check ${words.list(labels)}.` : "", ...derived].join(" ").trim();
    if (focus && wrong.length) this.focus(wrong[0]);
  }

  /** Beside each field: where its value came from, what is assumed for it, and the rules that it sets off. */
  showRemarks(plan) {
    const assumed = new Map(Object.entries(plan?.imputed ?? {}));
    const rules = plan?.warnings.filter(({ code }) => code === "rule") ?? [];
    for (const [name, field] of this.#fields) {
      const own = rules.filter(({ features }) => features.find((each) => this.#fields.has(each) && !assumed.has(each)) === name);
      field.remarks = [
        this.#sources.get(name),
        assumed.has(name) && { text: `Assumed: ${words.amount(field.feature, assumed.get(name))}`, kind: "assumed" },
        ...own.map(({ message, severity }) => ({ text: message, kind: `rule ${severity}` })),
      ].filter(Boolean);
    }
  }

  #group(role, legend) {
    const fields = [...this.#fields.values()].filter((field) => field.feature.role === role);
    const rows = h("div", { class: "rows" }, fields.map((field) => field.element));
    // A lone group needs no name, and "Background" would be the wrong one for a blood pressure.
    return fields.length === this.#fields.size ? rows : fields.length > 0 && h("fieldset", {}, h("legend", {}, legend), rows);
  }

  #showMatches() {
    const wanted = this.#filter.value.trim().toLowerCase();
    for (const { element, feature } of this.#fields.values()) {
      element.hidden = !`${feature.label} ${feature.name}`.toLowerCase().includes(wanted);
    }
  }
}
