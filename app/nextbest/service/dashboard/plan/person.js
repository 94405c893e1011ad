// The form that describes the person.

import { button, h, newId } from "../dom.js";
import { Field } from "../field.js";
import * as words from "../words.js";
import { PasteBox } from "./paste.js";

const GROUPS = { fixed: "Background", indirect: "Measurements", direct: "What can change" };
const MANY_FIELDS = 30;
const MADE_UP = "This person is made up.";
const EDITED = "These values began as a made-up example.";

// The service computes these, so the form neither shows nor sends them.
const isDerived = (field) => field.feature.role === "derived";

export class PersonForm {
  #fields;
  #impute = h("input", { type: "checkbox" });
  #filter = h("input", { type: "search", id: newId(), autocomplete: "off" });
  #summary = h("p", { class: "error", role: "alert" });
  #origin = h("p", { class: "quiet small" });
  #paste;
  #on;

  /** `on` has `edit`, `submit`, and `replace` for a wholly new person. */
  constructor(info, on) {
    this.#on = on;
    this.#fields = new Map(info.features.map((feature) => [feature.name, new Field(feature)]));
    this.#filter.addEventListener("input", () => this.#showMatches());
    const onsubmit = (event) => (event.preventDefault(), on.submit());
    const example = () => this.#replace({ instance: info.example, impute: false }, MADE_UP);
    const clear = () => this.#replace({ instance: {}, impute: false });
    const oninput = () => {
      this.origin &&= EDITED;
      on.edit();
    };
    this.#paste = new PasteBox((name) => this.#fields.has(name), (request) => this.#replace(request));
    const filter = h("div", { class: "field" }, h("label", { for: this.#filter.id }, "Find a field"), this.#filter);
    this.element = h(
      "form",
      { class: "card person", autocomplete: "off", novalidate: true, "aria-label": "The person", onsubmit },
      h("h2", {}, "The person"),
      h("div", { class: "row" }, button("Example person", example), button("Clear", clear)),
      this.#origin,
      this.#paste.element,
      this.#fields.size > MANY_FIELDS && filter,
      h("div", { class: "fields", oninput }, Object.entries(GROUPS).map((group) => this.#group(...group))),
      h(
        "div",
        { class: "submit" },
        h("label", { class: "check", oninput: on.edit }, this.#impute, "Use typical values for empty fields"),
        this.#summary,
        h("button", { class: "primary" }, "Make a plan"),
      ),
    );
  }

  /** A sentence, if the values are not wholly a real person's. */
  get origin() {
    return this.#origin.textContent;
  }

  set origin(text) {
    this.#origin.textContent = text;
  }

  get request() {
    const values = [...this.#fields].filter(([, field]) => !isDerived(field)).map(([name, field]) => [name, field.value]);
    return { instance: Object.fromEntries(values.filter(([, value]) => value !== null)), impute: this.#impute.checked };
  }

  set request({ instance, impute }) {
    const given = new Map(Object.entries(instance));
    for (const [name, field] of this.#fields) field.value = given.get(name);
    this.#impute.checked = impute;
  }

  showFaults(faults, { focus = false } = {}) {
    for (const [name, field] of this.#fields) field.error = faults.get(name) ?? "";
    const derived = [...this.#fields.values()].find((field) => isDerived(field) && faults.has(field.feature.name));
    this.#summary.textContent = faults.size ? `Check ${words.count(faults.size, "field")}.` : "";
    if (derived) this.#summary.textContent = `${derived.feature.label} ${faults.get(derived.feature.name)}.`;
    if (!focus || !faults.size) return;
    this.#filter.value = "";
    this.#showMatches();
    this.element.querySelector("[aria-invalid=true]")?.focus();
  }

  #replace(request, origin = "") {
    [this.request, this.origin, this.#summary.textContent] = [request, origin, ""];
    this.#paste.clear();
    this.#on.replace(Object.keys(request.instance).length > 0);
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
}
