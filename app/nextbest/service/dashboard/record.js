// A patient from JSON: values by feature name, or a FHIR bundle, which the service reads.

import { Latest } from "./api.js";
import { button, fill, h, labelled, newId } from "./dom.js";
import { entriesOf } from "./patient.js";
import * as words from "./words.js";

const USED_KEYS = ["instance", "observed", "impute", "model", "model_version"];

const isObject = (value) => value?.constructor === Object;
const quoted = (names) => words.list(names.map((name) => `“${name}”`));

export class PasteBox {
  #message = h("p", { class: "error", role: "alert", id: newId() });
  #several = h("div", { class: "row" });
  #text = h("textarea", { rows: 4, spellcheck: "false", "aria-describedby": this.#message.id });
  #file = h("input", { type: "file", accept: ".json", onchange: () => this.#upload() });
  #asOf = h("input", { type: "date" });
  #info;
  #desk;
  #reader;

  constructor(info, desk) {
    [this.#info, this.#desk, this.#reader] = [info, desk, new Latest(info)];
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
      this.#several,
    );
  }

  /** A record that arrives late must not replace someone who has been typed in since. */
  show({ isNew, isReading }) {
    if (isReading) return;
    this.#reader.cancel();
    if (this.#message.textContent.startsWith("Waiting")) this.#message.textContent = "";
    if (!isNew) return;
    for (const control of [this.#text, this.#file, this.#asOf]) control.value = "";
    if (this.element.contains(document.activeElement)) this.element.firstChild.focus();
    [this.#message.textContent, this.element.open] = ["", false];
    fill(this.#several);
  }

  async #upload() {
    const [file] = this.#file.files;
    // The same file can then be chosen again after a failure.
    if (file) this.#read(await file.text().catch(() => ""));
    this.#file.value = "";
  }

  /** The last patient leaves first, so that no failure leaves their answer standing as this one's. */
  #read(text) {
    this.#reader.cancel();
    this.#desk.replace({}, { isReading: true });
    fill(this.#several);
    try {
      const pasted = parse(text);
      if (pasted.resourceType) this.#extract({ bundle: pasted, as_of: this.#asOf.value || null });
      else this.#desk.replace({ entries: entriesOf(valuesIn(pasted, this.#info)), isSubmitted: true }, { focus: true });
    } catch (error) {
      this.#refuse(error);
    }
  }

  #extract(request) {
    this.#message.textContent = "Waiting for the service…";
    const onProblem = (problem) => {
      const patients = problem.errors.some(({ pointer }) => pointer === "/patient") && !request.patient ? patientsIn(request.bundle) : [];
      if (patients.length < 2) return this.#refuse(problem);
      this.#message.textContent = "This bundle has several patients. Choose one.";
      fill(this.#several, patients.map((each) => button(nameOf(each), () => this.#extract({ ...request, patient: each.key }))));
      this.#several.firstChild.focus();
    };
    this.#reader.ask("fhir/extract", request, (found) => this.#desk.replace(patientFrom(found, request), { focus: true }), onProblem);
  }

  #refuse({ message }) {
    this.#message.textContent = words.sentence(message.replace(/^\/bundle:/, "This"));
    this.#message.scrollIntoView({ block: "nearest" });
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
  const inside = [pasted.instance, pasted.observed].find(isObject);
  const unknown = Object.keys(inside ?? pasted).filter((name) => !features.some((feature) => feature.name === name));
  if (unknown.length) throw new Error(`The model has no feature ${quoted(unknown)}`);
  // A lock may stand for a contraindication, so no setting is dropped in silence.
  const unused = inside ? Object.keys(pasted).filter((key) => !USED_KEYS.includes(key)) : [];
  if (unused.length) throw new Error(`Only the person can be pasted. Remove ${quoted(unused)}, and use the page's controls`);
  return Object.fromEntries(Object.entries(inside ?? pasted).filter(([, value]) => value !== null));
}

/** A patient, from what /fhir/extract `found` for this request. */
export function patientFrom({ instance, doubtful, sources, warnings }, { bundle, patient: key }) {
  const entries = entriesOf({ ...instance, ...Object.fromEntries(doubtful.map((name) => [name, "unknown"])) });
  for (const name of new Set([...Object.keys(sources), ...warnings.map(({ feature }) => feature).filter(Boolean)])) {
    const source = Object.hasOwn(sources, name) && sources[name];
    const date = source.date?.slice(0, 10);
    const found = source && `From the record, ${date}${source.note ? `: ${source.note}` : ""}.`;
    const faults = warnings.filter(({ feature }) => feature === name).map(({ message }) => message.replace(/\b[A-Z]\w+\/[\w.-]+ of /g, "of "));
    entries.set(name, { ...entries.get(name), source: { date, faults, text: [found, ...faults].filter(Boolean).join(" "), kind: faults.length ? "rule" : "quiet" } });
  }
  const recordNotes = warnings.filter(({ feature }) => !feature).map(({ message }) => message);
  if (!Object.keys(instance).length) recordNotes.push("The record has no value that this model can use.");
  const patient = patientsIn(bundle).find((each) => !key || [each.key, each.id].includes(key));
  return { entries, name: patient ? nameOf(patient) : "", subject: patient?.id, recordNotes, isSubmitted: true };
}

/** Each has a `key`, by which /fhir/extract takes it. A bundle may name its patients only as subjects. */
function patientsIn({ entry }) {
  const all = [entry ?? []].flat().filter((each) => isObject(each?.resource));
  const patients = all.flatMap(({ resource, fullUrl }) => {
    if (resource.resourceType === "Bundle") return patientsIn(resource).filter(({ resourceType }) => resourceType);
    return resource.resourceType === "Patient" ? [{ ...resource, key: fullUrl ?? resource.id }] : [];
  });
  const subjects = new Set(all.map(({ resource }) => resource.subject?.reference).filter(Boolean));
  return patients.length ? patients : [...subjects].map((key) => ({ key, id: String(key).replace("Patient/", "") }));
}

function nameOf(patient) {
  const names = [patient.name ?? []].flat().filter(isObject);
  const name = names.find(({ use }) => use === "official") ?? names[0] ?? {};
  const written = name.text ?? [name.given, name.family].flat().filter(Boolean).join(" ");
  return [written || `Patient ${patient.id ?? patient.key}`, patient.birthDate && `born ${patient.birthDate}`].filter(Boolean).join(", ");
}

/** What a record leaves in doubt, in the form of the service's warnings. */
export const doubtsOf = ({ recordNotes, entries }) => [...recordNotes, ...[...entries.values()].flatMap(({ source }) => source?.faults ?? [])].map((message) => ({ message }));
