// The frame: which tasks the service offers, and which model each one uses.

import { call } from "./api.js";
import { button, fill, h, newId, rescueFocus } from "./dom.js";
import { Interview } from "./interview/interview.js";
import { failure } from "./notices.js";
import { Planner } from "./plan/planner.js";

const TASKS = [
  { route: "recommend", label: "Plan", lead: "What could lower the risk?", View: Planner },
  { route: "diagnose", label: "Interview", lead: "Which test is worth its price?", View: Interview },
];
const main = document.getElementById("main");

/** One task's part of the page. It stays as it is while another is shown. */
class Panel {
  #title = h("h1", { tabindex: -1 });
  #body = h("div");
  #view = null;
  #opening = 0;

  constructor(task, models) {
    this.task = task;
    this.first = (models.find((model) => model.default_for.includes(task.route)) ?? models[0]).name;
    const id = newId();
    const picker = h(
      "select",
      { id, onchange: () => this.open(picker.value) },
      models.map(({ name, title }) =>
        h("option", { value: name, selected: name === this.first }, title === name ? name : `${title} (${name})`),
      ),
    );
    const heading = h("div", {}, h("p", { class: "lead" }, task.lead), this.#title);
    const choice = models.length > 1 && h("div", { class: "field picker" }, h("label", { for: id }, "Model"), picker);
    this.element = h("div", { hidden: true }, h("div", { class: "heading" }, heading, choice), this.#body);
    this.tab = button(task.label, () => show(this));
  }

  get isOpened() {
    return this.#opening > 0;
  }

  /** `entered` is what an earlier view of this model had been told. */
  async open(name, entered) {
    const opening = ++this.#opening;
    fill(this.#body, h("p", { class: "quiet" }, "Loading…"));
    if (opening > 1) rescueFocus(this.#title);
    const found = await call(`models/${encodeURIComponent(name)}`).catch((problem) => problem);
    if (opening !== this.#opening) return;
    this.#title.textContent = found.title ?? name;
    if (found instanceof Error) return fill(this.#body, failure(found, () => this.open(name, entered)));
    this.#view = new this.task.View(found, () => this.open(name, this.#view.entered), entered);
    fill(this.#body, this.#view.element);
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

async function start() {
  const listing = await call("models").catch((problem) => problem);
  if (listing instanceof Error) return fill(main, failure(listing, start));
  panels = TASKS.flatMap((task) => {
    const models = listing.models.filter((model) => model.routes.includes(task.route));
    return models.length ? [new Panel(task, models)] : [];
  });
  if (!panels.length) return fill(main, failure(new Error("No model is being served."), start));
  fill(document.getElementById("tasks"), panels.map((panel) => panel.tab));
  fill(main, panels.map((panel) => panel.element));
  show(panels[0]);
}

start();
