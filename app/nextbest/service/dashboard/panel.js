// One task's part of the page: its model, its patient, and those who are set aside. It stays as it is while another is shown.

import { call } from "./api.js";
import { button, fill, h, labelled, rescueFocus } from "./dom.js";
import { failure } from "./notices.js";
import { Desk } from "./patient.js";
import * as words from "./words.js";

const NAMED_BY = 3;

export class Panel {
  desk = new Desk((how) => this.#show(how));
  #title = h("h1", { tabindex: -1 });
  #name = h("p", { class: "patient" });
  #offer = h("div", { class: "set-aside", "aria-live": "polite" });
  #count = h("summary");
  #kept = h("ul");
  #earlier = h("details", { class: "set-aside" }, this.#count, this.#kept);
  #body = h("div");
  #labels = new Map(); // By model and feature.
  #picker;
  #page;
  #opening = 0;
  #opened = null;
  #view = null;

  /** `page` has `openPlan(model, patient)` and `remember()`. */
  constructor(task, models, page) {
    [this.task, this.models, this.#page] = [task, models, page];
    const options = models.map(({ name, title }) => h("option", { value: name }, title === name ? name : `${title} (${name})`));
    this.#picker = h("select", { onchange: () => this.desk.replace({}, { model: this.#picker.value }) }, options);
    const heading = h("div", {}, h("p", { class: "lead" }, task.lead), this.#title, this.#name);
    const choice = models.length > 1 && labelled("Model", this.#picker, "picker");
    this.element = h("div", { hidden: true }, h("div", { class: "heading" }, heading, choice), this.#offer, this.#earlier, this.#body);
  }

  get usualModel() {
    const { models, task } = this;
    return (models.find(({ name }) => name === task.preferred) ?? models.find((model) => model.default_for.includes(task.route)) ?? models[0]).name;
  }

  #show(how) {
    const { model, patient } = this.desk;
    [this.#picker.value, this.#name.textContent] = [model, patient.name];
    this.#showSetAside();
    if (how.isNew) scrollTo(0, 0);
    if (model === this.#opened) this.#view?.show(patient, how);
    else this.#open(how);
    if (how.isNew && how.focus) rescueFocus(this.#title);
  }

  /** It is also how a view starts again, with the same patient, after its model was retrained. */
  async #open(how) {
    const [opening, { model }] = [++this.#opening, this.desk];
    this.#view?.close();
    [this.#opened, this.#view] = [model, null];
    this.#page.remember();
    fill(this.#body, h("p", { class: "quiet", role: "status" }, "Waiting for the service…"));
    if (opening > 1) rescueFocus(this.#title);
    const found = await call(`models/${encodeURIComponent(model)}`).catch((problem) => problem);
    if (opening !== this.#opening) return;
    const reopen = () => this.#open({});
    this.#title.textContent = found.title ?? model;
    if (found instanceof Error) return fill(this.#body, failure(found, reopen));
    this.#labels.set(model, new Map(found.features.map(({ name, label }) => [name, label])));
    this.#view = new this.task.View(found, this.desk, { reopen, openPlan: this.#page.openPlan });
    fill(this.#body, this.#view.element);
    this.#view.show(this.desk.patient, { ...how, isNew: true });
  }

  /** The way back is in plain sight only until the next patient begins. After that, it is in a list. */
  #showSetAside() {
    const { desk } = this;
    const dismiss = () => ((desk.isJustCleared = false), this.#showSetAside(), this.#count.focus());
    const line = (kept) => {
      const who = this.#describe(kept);
      const tool = (verb, act) => button(verb, act, { "aria-label": `${verb} ${who}` });
      const discard = () => (desk.discard(kept), (desk.setAside.length ? this.#count : this.#title).focus());
      return h("li", {}, h("span", {}, who), h("span", { class: "marks" }, tool("Open", () => desk.bringBack(kept)), tool("Discard", discard)));
    };
    const [latest] = desk.setAside;
    const offer = desk.isJustCleared && latest && `Set aside: ${this.#describe(latest)}.`;
    // A screen reader would repeat an offer that is set again.
    if (offer !== (this.#offer.querySelector("p")?.textContent ?? false)) {
      const buttons = [button("Bring them back", () => desk.bringBack(desk.setAside[0])), button("Dismiss", dismiss)];
      fill(this.#offer, offer && h("div", { class: "notice undo" }, h("p", {}, offer), h("div", { class: "row" }, buttons)));
    }
    this.#earlier.hidden = Boolean(offer) || !latest;
    this.#earlier.open &&= !this.#earlier.hidden;
    this.#count.textContent = `Set aside earlier (${desk.setAside.length})`;
    fill(this.#kept, desk.setAside.map(line));
  }

  #describe({ model, patient: { name, entries, drafts = [] } }) {
    const known = [...entries, ...drafts].filter(([, { given }]) => given != null && given !== "").slice(0, NAMED_BY);
    const values = known.map(([feature, { given }]) => `${this.#labels.get(model)?.get(feature) ?? feature} ${words.figure({}, given)}`);
    return (name || values.join(", ")) + (model === this.desk.model ? "" : ` (${model})`);
  }
}
