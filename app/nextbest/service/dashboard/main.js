// The frame: which tasks the service offers, and which model each one uses.

import { call } from "./api.js";
import { button, fill, h, newId, rescueFocus } from "./dom.js";
import { Interview } from "./interview/interview.js";
import { failure } from "./notices.js";
import { personFrom } from "./plan/paste.js";
import { Planner } from "./plan/planner.js";

// A request that names no model goes to `cvd`, but `ascvd` is the one for a clinic.
const TASKS = [
  { route: "recommend", label: "Plan", lead: "What could lower the risk?", View: Planner, preferred: "ascvd" },
  { route: "diagnose", label: "Interview", lead: "Which test is worth its price?", View: Interview },
];
const LAUNCH_MS = 200_000; // The service has limits of its own on the record system.
const main = document.getElementById("main");

/** One task's part of the page. It stays as it is while another is shown. */
class Panel {
  #title = h("h1", { tabindex: -1 });
  #body = h("div");
  #picker;
  #opening = 0;
  view = null;

  constructor(task, models) {
    this.task = task;
    const preferred = models.find(({ name }) => name === task.preferred);
    this.first = (preferred ?? models.find((model) => model.default_for.includes(task.route)) ?? models[0]).name;
    const options = models.map(({ name, title }) => h("option", { value: name }, title === name ? name : `${title} (${name})`));
    this.#picker = h("select", { id: newId(), onchange: () => this.open(this.#picker.value) }, options);
    const heading = h("div", {}, h("p", { class: "lead" }, task.lead), this.#title);
    const choice = models.length > 1 && h("div", { class: "field picker" }, h("label", { for: this.#picker.id }, "Model"), this.#picker);
    this.element = h("div", { hidden: true }, h("div", { class: "heading" }, heading, choice), this.#body);
    this.tab = button(task.label, () => show(this));
  }

  get isOpened() {
    return this.#opening > 0;
  }

  /** `entered` is what an earlier view of this model had been told. */
  async open(name, entered) {
    const [opening, left] = [++this.#opening, this.view];
    this.#picker.value = name;
    fill(this.#body, h("p", { class: "quiet", role: "status" }, "Waiting for the service…"));
    if (opening > 1) rescueFocus(this.#title);
    const found = await call(`models/${encodeURIComponent(name)}`).catch((problem) => problem);
    if (opening !== this.#opening) return;
    this.#title.textContent = found.title ?? name;
    if (found instanceof Error) return fill(this.#body, failure(found, () => this.open(name, entered)));
    this.view = new this.task.View(found, () => this.open(name, this.view.entered), entered);
    fill(this.#body, this.view.element);
    // Stepping through the picker passes other models, which must not lose the way back.
    const earlier = left?.hasPatient && !(entered && left.name === name) ? left : !entered && left?.earlier;
    if (!earlier) return;
    this.view.earlier = earlier;
    this.view.status.offerUndo(`The values for “${earlier.name}” are set aside.`, () => this.open(earlier.name, earlier.entered));
  }
}

let panels = [];

function show(chosen) {
  for (const panel of panels) {
    panel.element.hidden = panel !== chosen;
    panel.tab.setAttribute("aria-current", panel === chosen && "page");
  }
  if (!chosen.isOpened) chosen.open(chosen.first);
}

/** Ends a SMART launch. The code works only once, so it leaves the address at once. */
async function launchedRecord() {
  const { state, code } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (state === undefined) return null;
  history.replaceState(null, "", location.pathname);
  return call("smart/record", { state, code }, undefined, LAUNCH_MS).catch((problem) => problem);
}

/** Opens the model that the card was from, or else the usual one, on the launched patient. */
async function openOn({ model, request }, models) {
  const { name, routes } = models.find((each) => each.name === model) ?? models.find((each) => each.name === panels[0].first);
  const [info, found] = await Promise.all([call(`models/${encodeURIComponent(name)}`), call("fhir/extract", { ...request, model: name })]);
  const person = personFrom(found, info, request.bundle);
  const entries = new Map(Object.entries(found.instance).map(([feature, value]) => [feature, { value, price: null }]));
  const panel = panels.find(({ task }) => routes.includes(task.route));
  panel.open(name, { person, entries });
  return panel;
}

const launched = launchedRecord();

async function start() {
  fill(main, h("p", { class: "quiet", role: "status" }, "Waiting for the service…"));
  const listing = await call("models").catch((problem) => problem);
  if (listing instanceof Error) return fill(main, failure(listing, start));
  panels = TASKS.flatMap((task) => {
    const models = listing.models.filter((model) => model.routes.includes(task.route));
    return models.length ? [new Panel(task, models)] : [];
  });
  if (!panels.length) return fill(main, failure(new Error("No model is being served."), start));
  // A failed launch must not leave an empty form, which could be taken for the patient's.
  const record = await launched;
  const first = record instanceof Error || !record ? (record ?? panels[0]) : await openOn(record, listing.models).catch((problem) => problem);
  if (first instanceof Error) return fill(main, failure(first, start));
  fill(document.getElementById("tasks"), panels.map((panel) => panel.tab));
  fill(main, panels.map((panel) => panel.element));
  show(first);
}

// Nothing is stored, so the browser asks before a reload or Back throws a patient away.
addEventListener("beforeunload", (event) => {
  if (panels.some(({ view }) => view?.hasPatient || view?.earlier)) event.preventDefault();
});

start();
