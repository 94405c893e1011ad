// The input for one feature, with its label, its units, and places for an error and for remarks.

import { button, fill, h, newId } from "./dom.js";
import { choicesOf, inChosenUnit, inOwnUnit, isSuspect, readingsOf, restated, valueOf } from "./values.js";
import * as words from "./words.js";

const TRUTHS = new Map(Object.entries({ true: 1, yes: 1, y: 1, t: 1, false: 0, no: 0, n: 0, f: 0 }));

export class Field {
  #error = h("p", { class: "error", id: newId(), "aria-live": "polite" });
  #check = h("div", { class: "check-unit", id: newId(), "aria-live": "polite" });
  #remarks = h("div", { class: "remarks", id: newId() });
  #choices;
  #unit;
  #entry = null;

  /** `edited` is given each new entry, in the form that patient.js describes. */
  constructor(feature, edited = () => {}) {
    this.feature = feature;
    const attributes = { id: newId(), "aria-describedby": [this.#error, this.#check, this.#remarks].map(({ id }) => id).join(" ") };
    // Text, since a number input drops what it cannot read and the service explains it better.
    this.input = choicesOf(feature)
      ? h("select", attributes)
      : h("input", { ...attributes, autocomplete: "off", inputmode: (feature.min ?? -1) >= 0 && "decimal" });
    const others = [...(feature.units?.keys() ?? [])].map((unit) => h("option", {}, unit));
    this.#unit = others.length > 0 && h("select", { "aria-label": `Unit of ${feature.label}` }, h("option", { value: "" }, feature.unit), others);
    const unit = !this.#unit && feature.unit && h("span", { class: "unit" }, feature.unit);
    const label = h("label", { for: this.input.id }, feature.label, unit && " ", unit);
    const below = h("div", { class: "below" }, this.#error, this.#check, this.#remarks);
    this.element = h("div", { class: "field" }, label, h("div", { class: "entry" }, this.input, this.#unit), below);
    this.element.addEventListener("input", () => {
      const given = this.#choices ? this.#choices[this.input.value] : this.input.value;
      [this.error, this.#entry] = ["", { given, unit: this.#unit.value }];
      fill(this.#check);
      edited(this.#entry);
    });
    this.element.addEventListener("change", () => this.#checkUnit());
    this.entry = undefined;
  }

  get entry() {
    return this.#entry;
  }

  /** A record's value is shown rounded, and stays exact until it is edited. */
  set entry(entry) {
    if (entry === this.#entry) return;
    const { given, unit = "" } = (this.#entry = entry) ?? {};
    this.error = "";
    fill(this.#check);
    // The list is made afresh, so that a value pasted for one person is not offered for the next.
    this.#choices = choicesOf(this.feature)?.slice();
    if (this.#choices) fill(this.input, h("option", { value: "" }), this.#choices.map(option));
    if (this.#unit) this.#unit.value = this.feature.units.has(unit) ? unit : "";
    if (given == null || given === "") this.input.value = "";
    else if (this.#choices) this.input.value = this.#positionOf(given);
    else this.input.value = typeof given === "object" ? JSON.stringify(given) : typeof given === "number" ? words.figure(this.feature, given) : given;
    this.#checkUnit();
  }

  get value() {
    return valueOf(this.feature, this.#entry);
  }

  set error(detail) {
    const text = detail && words.sentence(this.#inOwnWords(detail));
    // A screen reader would repeat text that is set again.
    if (this.#error.textContent !== text) this.#error.textContent = text;
    this.input.setAttribute("aria-invalid", Boolean(detail));
    if (detail) this.#checkUnit();
  }

  /** Each is `{text, kind}`, where the kind is a class name. */
  set remarks(remarks) {
    fill(this.#remarks, remarks.map(({ text, kind }) => h("p", { class: kind }, text)));
  }

  #inOwnWords(detail) {
    if (detail.startsWith("is missing")) return "fill this in";
    const readings = typeof this.value === "string" ? readingsOf(this.value) : [];
    return readings.length > 1 ? `this could be ${readings.join(" or ")}; write one of those` : restated(detail, inChosenUnit(this.feature, this.#entry));
  }

  #checkUnit() {
    const { feature } = this;
    // Pressing one of its buttons leaves the field, and the press would be lost if they were made afresh.
    if (!isSuspect(feature, this.value) || this.#check.firstChild) return;
    const [typed] = readingsOf(this.input.value.trim());
    const others = ["", ...feature.units.keys()].filter((unit) => typed !== undefined && !isSuspect(feature, inOwnUnit(feature, typed, unit)));
    const use = (unit) => {
      this.#unit.value = unit;
      this.input.focus();
      this.#unit.dispatchEvent(new Event("input", { bubbles: true }));
    };
    const shown = inChosenUnit(feature, this.#entry);
    const text = `Check this and its unit. Most people have ${words.figure(shown, feature.usual[0])} to ${words.amount(shown, feature.usual[1])}.`;
    fill(this.#check, h("p", {}, text), others.map((unit) => button(`It is in ${unit || feature.unit}`, () => use(unit))));
  }

  /** A pasted value that is not on the list joins it, so that the service can judge it. */
  #positionOf(given) {
    const plain = (each) => {
      const text = String(each).trim().toLowerCase();
      return this.feature.type === "boolean" ? String(TRUTHS.get(text) ?? text) : text;
    };
    if (this.#choices.includes(given)) return this.#choices.indexOf(given);
    const alike = this.#choices.filter((each) => plain(each) === plain(given));
    if (alike.length === 1) return this.#choices.indexOf(alike[0]);
    this.input.append(option(given, this.#choices.length));
    return this.#choices.push(given) - 1;
  }
}

const option = (choice, position) => h("option", { value: position }, words.value(choice));

/** A field for a setting. As an `integer`, it reads 1,500 as thousands, and still takes a fraction. */
export const amountField = (label, unit, edited, more = {}) => new Field({ type: "number", label, unit, min: 0, ...more }, edited);
