// The worklist view. Its "patient" is a whole table, with the limits that its people share.

import { Latest } from "../api.js";
import { button, fill, formOf, h, labelled, rescueFocus } from "../dom.js";
import { amountField } from "../field.js";
import { limits } from "../notices.js";
import { withKey } from "../patient.js";
import { leversOf } from "../plan/steps.js";
import { Status } from "../status.js";
import { featuresOf } from "../values.js";
import * as words from "../words.js";
import { download, linesOf, patientOf } from "./lines.js";
import { People, summary } from "./people.js";

const PAUSE_MS = 500;
const PATIENCE_MS = 120_000; // A thousand people with gaps take a while.
const LARGEST_FILE = 6e6; // In base64, it fits the service's limit on a body.
const ENCODINGS = { "utf-8": "UTF-8", cp1252: "Windows, Western", "utf-16": "UTF-16" };
const DECIMALS = { "": "As the table shows", ".": "A point: 1.5", ",": "A comma: 1,5" };

const select = (choices, onchange) => h("select", { onchange }, Object.entries(choices).map(([value, text]) => h("option", { value }, text)));

export class Worklist {
  #info;
  #desk;
  #reopen;
  #features;
  #levers;
  #calls;
  #fields = new Map(); // By the path of each in a request: capacity, total_cost, and limits/NAME.
  #people;
  #asked = null;
  #timer;
  #lastFile = null;

  #status = new Status();
  #file = h("input", { type: "file", accept: ".csv,.tsv,.txt,.xlsx", onchange: () => this.#read(this.#file.files[0]) });
  #encoding = select(ENCODINGS, () => this.#read(this.#lastFile));
  #decimal = select(DECIMALS, () => this.#read(this.#lastFile));
  #reading = h("details", {}, h("summary", {}, "How the file is read"), labelled("Encoding", this.#encoding), labelled("Decimal mark", this.#decimal));
  #fileError = h("p", { class: "error", role: "alert" });
  #impute = h("input", { type: "checkbox", onchange: () => this.#desk.change({ impute: this.#impute.checked }) });
  #limits = h("details", { class: "shared-limits" }, h("summary", {}, "Limits on treatments, in people"));
  #message = h("div");
  #title = h("h2", { tabindex: -1 }, "The worklist");
  #download = h("div");
  #summary = h("div", { "aria-live": "polite" });
  #result;

  constructor(info, desk, { reopen, openPlan }) {
    [this.#info, this.#desk, this.#reopen, this.#features, this.#levers] = [info, desk, reopen, featuresOf(info), leversOf(info)];
    this.#calls = { table: new Latest(info, PATIENCE_MS), worklist: new Latest(info, PATIENCE_MS) };
    this.#people = new People((line) => openPlan(info.name, patientOf(line, this.#levers)));
    const field = (path, label, unit, type = "integer") => {
      const edited = (entry) => desk.change({ table: null, ...desk.patient, entries: withKey(desk.patient.entries, path, entry) }, { soon: true });
      this.#fields.set(path, amountField(label, unit, edited, { type }));
      this.#fields.get(path).input.placeholder = "no limit";
      return this.#fields.get(path).element;
    };
    const limited = ["kind", "action"].flatMap((wanted) => [...this.#levers.values()].filter(({ role }) => role === wanted));
    this.#limits.append(h("div", { class: "rows" }, limited.map(({ name, label }) => field(`limits/${name}`, label))));
    const columns = info.features.filter(({ role }) => role !== "derived").map(({ name, label, unit }) => h("li", {}, h("code", {}, name), ` ${label}${unit ? `, in ${unit}` : ""}`));
    const form = formOf(
      { class: "card person", "aria-label": "The panel" },
      () => desk.change({}, { focus: true, again: true }),
      h("h2", {}, "The panel"),
      labelled("A table of up to 1,000 people: CSV or Excel", this.#file),
      this.#fileError,
      h("details", {}, h("summary", {}, "The columns that it may have"), h("ul", { class: "notes" }, columns), h("p", { class: "small" }, "Any other column, such as a name, is shown with its person.")),
      this.#reading,
      h("div", { class: "rows" }, field("capacity", "Capacity", "people"), field("total_cost", "Total effort", `${info.recommend.budget} is a moderate plan`, "number")),
      limited.length > 0 && this.#limits,
      labelled("Assume likely values for empty cells", this.#impute, "check"),
      h("div", { class: "submit" }, h("button", { class: "primary" }, "Make the list")),
    );
    this.#result = h("section", { class: "card result" }, h("div", { class: "card-head" }, this.#title, this.#download), this.#summary, this.#people.element);
    this.element = h("div", {}, h("div", { class: "planner" }, form, h("div", { class: "stack" }, this.#message, this.#result, limits(info, "recommend"))), this.#status.element);
  }

  show({ entries, table, impute = true }, how) {
    for (const [path, field] of this.#fields) field.entry = entries.get(path);
    this.#impute.checked = impute;
    const asked = JSON.stringify([impute, [...this.#fields.values()].map(({ value }) => value)]);
    if (asked === this.#asked && !(how.isNew || how.again || how.isRead)) return;
    this.#outdate(asked);
    if (how.isNew) {
      this.#calls.table.cancel();
      [this.#fileError.textContent, this.#lastFile] = ["", null];
      this.#people.reset();
    }
    if (!table || how.isNew || how.isRead) this.#instead(table ? "Working…" : "No list yet", table ? "Planning for everyone." : "Choose a table of people.");
    if (table) this.#timer = setTimeout(() => this.#ask(table, impute, how), how.soon ? PAUSE_MS : 0);
  }

  close() {
    this.#calls.table.cancel();
    this.#outdate(null);
  }

  #outdate(asked) {
    clearTimeout(this.#timer);
    this.#calls.worklist.cancel();
    this.#status.done();
    this.#asked = asked;
    this.#result.setAttribute("aria-busy", (this.#result.inert = true));
  }

  #instead(title, text) {
    this.#result.hidden = true;
    fill(this.#message, h("div", { class: "card placeholder", role: "status" }, h("h2", {}, title), h("p", {}, text)));
  }

  /** The last table leaves first, so that no failure leaves its list standing as this one's. The limits stay. */
  async #read(file) {
    if (!file) return;
    const { entries, impute } = this.#desk.patient;
    this.#desk.replace({ entries, impute, table: null });
    [this.#file.value, this.#lastFile] = ["", file];
    const refuse = ({ message }) => {
      this.#status.done();
      this.#fileError.textContent = `${file.name}: ${message.replace(/^\/content: /, "")}`;
      this.#reading.open ||= /encoding|decimal/.test(message);
    };
    if (file.size > LARGEST_FILE) return refuse(new Error("it is over 6 MB; `nextbest worklist` takes a table of any size"));
    this.#status.waiting();
    const content = await inBase64(file).catch(() => "");
    if (file !== this.#lastFile) return;
    const request = { content, encoding: this.#encoding.value, decimal: this.#decimal.value || null };
    const onReply = ({ people }) => this.#desk.change({ table: people, name: `${file.name}, ${words.people(people.length)}` }, { focus: true, isRead: true });
    this.#calls.table.ask("recommend/table", request, onReply, (problem) => (problem.status === 422 ? refuse(problem) : this.#status.failed(problem, () => this.#read(file), this.#reopen)));
  }

  #ask(table, impute, { focus }) {
    const given = [...this.#fields].filter(([, { value }]) => value !== null);
    const under = (isLimit) => Object.fromEntries(given.filter(([path]) => path.startsWith("limits/") === isLimit).map(([path, { value }]) => [path.replace("limits/", ""), value]));
    const instances = table.map(({ instance, identifiers: { subject } }) => instance && (subject && !this.#features.has("subject") ? { subject, ...instance } : instance));
    const onReply = (found) => {
      const lines = linesOf(found, table, under(true), this.#features, this.#levers);
      this.#status.done();
      this.#result.setAttribute("aria-busy", (this.#result.inert = this.#result.hidden = false));
      fill(this.#message);
      fill(this.#download, button("Download the list", () => download(lines, found)));
      fill(this.#summary, summary(found, lines));
      this.#people.show(lines);
      if (focus) this.#title.focus();
    };
    const onProblem = (problem) => {
      const wrong = problem.errors.filter(({ pointer }) => this.#fields.has(pointer.slice(1)));
      this.#status.done();
      this.#instead("No list yet", wrong.length ? "A limit needs attention first." : "The table and the limits are kept.");
      for (const { pointer } of wrong) this.#fields.get(pointer.slice(1)).error = `must be a ${pointer === "/total_cost" ? "" : "whole "}number, and not below 0`;
      this.#limits.open ||= wrong.some(({ pointer }) => pointer.startsWith("/limits"));
      if (!wrong.length) rescueFocus(this.#status.failed(problem, () => this.#ask(table, impute, { focus: true }), this.#reopen));
    };
    this.#status.waiting();
    this.#calls.worklist.ask("recommend/worklist", { instances, impute, ...under(false), limits: under(true) }, onReply, onProblem);
  }
}

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject, onload: () => resolve(reader.result.slice(reader.result.indexOf(",") + 1)) });
    reader.readAsDataURL(file);
  });
