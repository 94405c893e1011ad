// The form that describes the person.

import { button, h, newId } from "../dom.js";
import { Field } from "../field.js";
import * as words from "../words.js";

const GROUPS = { fixed: "Background", indirect: "Measurements", direct: "What can change" };
const MANY_FIELDS = 30;

export class PersonForm {
  #fields;
  #impute = h("input", { type: "checkbox" });
  #filter = h("input", { type: "search", id: newId(), autocomplete: "off" });
  #summary = h("p", { class: "error", role: "alert" });
  #madeUp = h("p", { class: "quiet small", hidden: true }, "This person is made up.");
  #on;

  /** `on` has `edit`, `submit`, and `replace` for a wholly new person. */
  constructor(info, on) {
    this.#on = on;
    this.#fields = new Map(info.features.map((feature) => [feature.name, new Field(feature)]));
    this.#filter.addEventListener("input", () => this.#showMatches());
    const onsubmit = (event) => (event.preventDefault(), on.submit());
    const example = () => this.#replace(info.example, true);
    const filter = h("div", { class: "field" }, h("label", { for: this.#filter.id }, "Find a field"), this.#filter);
    this.element = h(
      "form",
      { class: "card person", autocomplete: "off", novalidate: true, "aria-label": "The person", onsubmit },
      h("h2", {}, "The person"),
      h("div", { class: "row" }, button("Example person", example), button("Clear", () => this.#replace({}))),
      this.#madeUp,
      this.#pasteBox(),
      this.#fields.size > MANY_FIELDS && filter,
      h("div", { class: "fields", oninput: on.edit }, Object.entries(GROUPS).map((group) => this.#group(...group))),
      h(
        "div",
        { class: "submit" },
        h("label", { class: "check", oninput: on.edit }, this.#impute, "Use typical values for empty fields"),
        this.#summary,
        h("button", { class: "primary" }, "Make a plan"),
      ),
    );
  }

  get request() {
    const values = [...this.#fields].map(([name, field]) => [name, field.value]);
    return { instance: Object.fromEntries(values.filter(([, value]) => value !== null)), impute: this.#impute.checked };
  }

  set request({ instance, impute }) {
    const given = new Map(Object.entries(instance));
    for (const [name, field] of this.#fields) field.value = given.get(name);
    this.#impute.checked = impute;
  }

  showFaults(faults, { focus = false } = {}) {
    for (const [name, field] of this.#fields) field.error = faults.get(name) ?? "";
    this.#summary.textContent = faults.size ? `Check ${words.count(faults.size, "field")}.` : "";
    if (!focus || !faults.size) return;
    this.#filter.value = "";
    this.#showMatches();
    this.element.querySelector("[aria-invalid=true]")?.focus();
  }

  #replace(instance, isMadeUp = false, impute = false) {
    this.request = { instance, impute };
    this.#madeUp.hidden = !isMadeUp;
    this.#summary.textContent = "";
    this.#on.replace(Object.keys(instance).length > 0);
  }

  #group(role, legend) {
    const fields = [...this.#fields.values()].filter((field) => field.feature.role === role);
    const grid = h("div", { class: "grid" }, fields.map((field) => field.element));
    return fields.length > 0 && h("fieldset", {}, h("legend", {}, legend), grid);
  }

  #showMatches() {
    const wanted = this.#filter.value.trim().toLowerCase();
    for (const { element, feature } of this.#fields.values()) {
      element.hidden = !`${feature.label} ${feature.name}`.toLowerCase().includes(wanted);
    }
  }

  #pasteBox() {
    const error = h("p", { class: "error", role: "alert", id: newId() });
    const text = h("textarea", { id: newId(), rows: 4, spellcheck: "false", "aria-describedby": error.id });
    const use = () => {
      try {
        const { instance, impute } = this.#parse(text.value);
        [text.value, error.textContent, box.open] = ["", "", false];
        box.firstChild.focus();
        this.#replace(instance, false, impute ?? this.#impute.checked);
      } catch ({ message }) {
        error.textContent = words.sentence(message);
      }
    };
    const label = h("label", { for: text.id }, "Values by feature name, or a whole request");
    const field = h("div", { class: "field" }, label, text, error);
    const box = h("details", {}, h("summary", {}, "Paste JSON"), field, button("Fill in the form", use));
    return box;
  }

  #parse(text) {
    const isObject = (value) => value?.constructor === Object;
    let pasted;
    try {
      pasted = JSON.parse(text);
    } catch ({ message }) {
      throw new Error(`This is not valid JSON: ${message}`);
    }
    const request = isObject(pasted?.instance) ? pasted : { instance: pasted };
    if (!isObject(request.instance)) throw new Error("This must be one object, with a value for each feature");
    const unknown = Object.keys(request.instance).filter((name) => !this.#fields.has(name));
    if (unknown.length) throw new Error(`The model has no feature ${words.list(unknown.map((name) => `“${name}”`))}`);
    return request;
  }
}
