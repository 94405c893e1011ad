// The input for one feature, with its label, its unit and a place for its error.

import { h, newId } from "./dom.js";
import * as words from "./words.js";

const TRUTHS = new Map(Object.entries({ true: 1, yes: 1, y: 1, t: 1, false: 0, no: 0, n: 0, f: 0 }));

export const choicesOf = (feature) => (feature.type === "boolean" ? [true, false] : feature.values);

export class Field {
  #error = h("p", { class: "error", id: newId() });
  #choices;

  constructor(feature) {
    this.feature = feature;
    this.#choices = choicesOf(feature)?.slice();
    const attributes = { id: newId(), "aria-describedby": this.#error.id };
    // Text, since a number input drops what it cannot read and the service explains it better.
    this.input = this.#choices
      ? h("select", attributes, h("option", { value: "" }), this.#choices.map((each, i) => option(each, i)))
      : h("input", { ...attributes, autocomplete: "off", inputmode: (feature.min ?? -1) >= 0 && "decimal" });
    const unit = feature.unit && h("span", { class: "unit" }, feature.unit);
    const label = h("label", { for: this.input.id }, feature.label, unit && " ", unit);
    this.element = h("div", { class: "field" }, label, this.input, this.#error);
    this.input.addEventListener("input", () => (this.error = ""));
  }

  /** Null while it is empty. */
  get value() {
    const text = this.input.value.trim();
    if (text === "") return null;
    if (this.#choices) return this.#choices[text];
    // A decimal comma, but for 1,234, which could be either and is left for the service to refuse.
    return /^-?\d+,(\d{1,2}|\d{4,})$|^-?0,\d+$/.test(text) ? text.replace(",", ".") : text;
  }

  set value(given) {
    this.error = "";
    if (given == null || given === "") this.input.value = "";
    else if (this.#choices) this.input.value = this.#positionOf(given);
    else this.input.value = typeof given === "object" ? JSON.stringify(given) : given;
  }

  set error(detail) {
    this.#error.textContent = detail && words.sentence(detail.startsWith("is missing") ? "fill this in" : detail);
    this.input.setAttribute("aria-invalid", Boolean(detail));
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
