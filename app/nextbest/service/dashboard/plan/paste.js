// Filling in the form from JSON: values by feature name, or a FHIR bundle, which the service reads.

import { Latest } from "../api.js";
import { button, h, newId } from "../dom.js";
import * as words from "../words.js";

const USED_KEYS = ["instance", "impute", "model", "model_version"];

const isObject = (value) => value?.constructor === Object;
const quoted = (names) => words.list(names.map((name) => `“${name}”`));
const labelled = (text, control) => h("div", { class: "field" }, h("label", { for: control.id }, text), control);

export class PasteBox {
  #message = h("p", { class: "error", role: "alert", id: newId() });
  #text = h("textarea", { id: newId(), rows: 4, spellcheck: "false", "aria-describedby": this.#message.id });
  #file = h("input", { type: "file", id: newId(), accept: ".json", onchange: () => this.#upload() });
  #asOf = h("input", { type: "date", id: newId() });
  #info;
  #reader;
  #use;

  /** `use` gets the new person, as `PersonForm` takes one. */
  constructor(info, use) {
    [this.#info, this.#reader, this.#use] = [info, new Latest(info), use];
    const readsRecords = info.features.some(({ fhir }) => fhir);
    this.element = h(
      "details",
      { class: "paste" },
      h("summary", {}, readsRecords ? "Paste or upload a FHIR bundle, or JSON" : "Paste or upload JSON"),
      readsRecords && labelled("Read the record as of (today, if empty)", this.#asOf),
      labelled(readsRecords ? "A bundle, or values by feature name" : "Values by feature name", this.#text),
      button("Fill in the form", () => this.#read(this.#text.value)),
      labelled("Or a file", this.#file),
      this.#message,
    );
  }

  clear() {
    this.#reader.cancel();
    for (const control of [this.#text, this.#file, this.#asOf]) control.value = "";
    if (this.element.contains(document.activeElement)) this.element.firstChild.focus();
    [this.#message.textContent, this.element.open] = ["", false];
  }

  async #upload() {
    const [file] = this.#file.files;
    // The same file can then be chosen again after a failure.
    if (file) await file.text().then((text) => this.#read(text), (error) => this.#refuse(error));
    this.#file.value = "";
  }

  #read(text) {
    try {
      const pasted = parse(text);
      if (!pasted.resourceType) return this.#use({ instance: valuesIn(pasted, this.#info) });
      this.#message.textContent = "Waiting for the service…";
      const request = { bundle: pasted, as_of: this.#asOf.value || null };
      this.#reader.ask("fhir/extract", request, (found) => this.#use(personFrom(found, this.#info, pasted)), (error) => this.#refuse(error));
    } catch (error) {
      this.#refuse(error);
    }
  }

  #refuse({ message }) {
    this.#message.textContent = words.sentence(message.replace(/^\/bundle:/, "This"));
  }
}

function parse(text) {
  let pasted;
  try {
    pasted = JSON.parse(text);
  } catch ({ message }) {
    throw new Error(`This is not valid JSON: ${message}`);
  }
  if (!isObject(pasted)) throw new Error("This must be one object, with a value for each feature");
  return pasted;
}

function valuesIn(pasted, { features }) {
  const request = isObject(pasted.instance) ? pasted : { instance: pasted };
  const unknown = Object.keys(request.instance).filter((name) => !features.some((feature) => feature.name === name));
  if (unknown.length) throw new Error(`The model has no feature ${quoted(unknown)}`);
  // A lock may stand for a contraindication, so no setting is dropped in silence.
  const unused = Object.keys(request).filter((key) => !USED_KEYS.includes(key));
  if (unused.length) throw new Error(`Only the person can be pasted. Remove ${quoted(unused)}, and use the plan's controls`);
  return request.instance;
}

/** A person for the form, from what /fhir/extract `found` in the `bundle`. */
export function personFrom({ instance, doubtful, sources, warnings }, { features }, bundle) {
  const remark = ({ name }) => {
    const source = Object.hasOwn(sources, name) && sources[name];
    const date = source.date?.slice(0, 10);
    const found = source && `From the record, ${date}${source.note ? `: ${source.note}` : ""}.`;
    const faults = warnings.filter(({ feature }) => feature === name).map(({ message }) => message);
    return [name, { date, faults, text: [found, ...faults].filter(Boolean).join(" "), kind: faults.length ? "rule" : "quiet" }];
  };
  const recordNotes = warnings.filter(({ feature }) => !feature).map(({ message }) => message);
  if (!Object.keys(instance).length) recordNotes.push("The record has no value that this model can use.");
  const doubts = Object.fromEntries(doubtful.map((name) => [name, "unknown"]));
  return { instance: { ...instance, ...doubts }, patient: named(bundle), recordNotes, sources: features.map(remark).filter(([, { text }]) => text) };
}

/** Whose record it is, in words. */
function named({ entry }) {
  const patient = [entry ?? []].flat().find((each) => each?.resource?.resourceType === "Patient")?.resource;
  if (!patient) return "";
  const names = [patient.name ?? []].flat().filter(isObject);
  const name = names.find(({ use }) => use === "official") ?? names[0] ?? {};
  const written = name.text ?? [name.given, name.family].flat().filter(Boolean).join(" ");
  return [written || `Patient ${patient.id}`, patient.birthDate && `born ${patient.birthDate}`].filter(Boolean).join(", ");
}
