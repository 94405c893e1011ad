// Filling in the form from pasted JSON.

import { button, h, newId } from "../dom.js";
import * as words from "../words.js";

const USED_KEYS = ["instance", "impute", "model", "model_version"];

const isObject = (value) => value?.constructor === Object;
const quoted = (names) => words.list(names.map((name) => `“${name}”`));

export class PasteBox {
  #error = h("p", { class: "error", role: "alert", id: newId() });
  #text = h("textarea", { id: newId(), rows: 4, spellcheck: "false", "aria-describedby": this.#error.id });

  /** `use` gets `{instance, impute}`. */
  constructor(isFeature, use) {
    const submit = () => {
      try {
        const request = parse(this.#text.value, isFeature);
        this.element.firstChild.focus();
        use(request);
      } catch ({ message }) {
        this.#error.textContent = words.sentence(message);
      }
    };
    const label = h("label", { for: this.#text.id }, "Values by feature name");
    const field = h("div", { class: "field" }, label, this.#text, this.#error);
    this.element = h("details", {}, h("summary", {}, "Paste JSON"), field, button("Fill in the form", submit));
  }

  clear() {
    [this.#text.value, this.#error.textContent, this.element.open] = ["", "", false];
  }
}

function parse(text, isFeature) {
  let pasted;
  try {
    pasted = JSON.parse(text);
  } catch ({ message }) {
    throw new Error(`This is not valid JSON: ${message}`);
  }
  const request = isObject(pasted?.instance) ? pasted : { instance: pasted };
  if (!isObject(request.instance)) throw new Error("This must be one object, with a value for each feature");
  const unknown = Object.keys(request.instance).filter((name) => !isFeature(name));
  if (unknown.length) throw new Error(`The model has no feature ${quoted(unknown)}`);
  // A lock may stand for a contraindication, so no setting is dropped in silence.
  const unused = Object.keys(request).filter((key) => !USED_KEYS.includes(key));
  if (unused.length) throw new Error(`Only the person can be pasted. Remove ${quoted(unused)}, and use the plan's controls`);
  return { instance: request.instance, impute: request.impute === true };
}
