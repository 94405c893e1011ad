// The page: a tab for each task that the served models can do, and the end of a SMART launch.

import { call } from "./api.js";
import { button, fill, h } from "./dom.js";
import { Interview } from "./interview/interview.js";
import { failure } from "./notices.js";
import { Panel } from "./panel.js";
import { Planner } from "./plan/planner.js";
import "./print.js";
import { patientFrom } from "./record.js";
import { Worklist } from "./worklist/worklist.js";

// A request that names no model goes to `cvd`, but `ascvd` is the one for a clinic.
const TASKS = [
  { route: "recommend", label: "Plan", lead: "What could lower the risk?", View: Planner, preferred: "ascvd" },
  { route: "diagnose", label: "Interview", lead: "Which test is worth its price?", View: Interview },
  { route: "recommend", label: "Worklist", lead: "Whom to see first, and for what?", View: Worklist, preferred: "ascvd" },
];
const LAUNCH_MS = 200_000; // The service has limits of its own on the record system.
const main = document.getElementById("main");
const tabs = new Map();
const scrolled = new Map();
const before = history.state ?? {};

/** The tab and the models outlast a reload, in the history's state. Nothing of a patient does. */
function remember() {
  const panels = [...tabs.keys()];
  const models = Object.fromEntries(panels.map(({ task, desk }) => [task.label, desk.model ?? before.models?.[task.label]]));
  history.replaceState({ task: panels.find(({ element }) => !element.hidden)?.task.label, models }, "");
}

function show(chosen, model, patient) {
  for (const panel of tabs.keys()) if (!panel.element.hidden) scrolled.set(panel, scrollY);
  for (const [panel, tab] of tabs) {
    panel.element.hidden = panel !== chosen;
    tab.setAttribute("aria-current", panel === chosen && "page");
  }
  scrollTo(0, scrolled.get(chosen) ?? 0);
  const last = chosen.models.find(({ name }) => name === before.models?.[chosen.task.label]);
  if (patient) chosen.desk.open(patient, { model, focus: true });
  else if (!chosen.desk.model) chosen.desk.replace({}, { model: last?.name ?? chosen.usualModel });
  remember();
}

/** Ends a SMART launch. The code works only once, so it leaves the address at once. */
async function launchedRecord() {
  const { state, code } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (state === undefined) return null;
  history.replaceState(null, "", location.pathname);
  return call("smart/record", { state, code }, undefined, LAUNCH_MS).catch((problem) => problem);
}

/** The launched patient, under the model that the card was from, or else the usual one. */
async function launchedPatient(record, panels) {
  if (record instanceof Error) throw record;
  const panel = panels.find(({ models }) => models.some(({ name }) => name === record.model));
  const model = panel ? record.model : panels[0].usualModel;
  const found = await call("fhir/extract", { ...record.request, model });
  return [panel ?? panels[0], model, patientFrom(found, record.request)];
}

const launched = launchedRecord();

async function start() {
  fill(main, h("p", { class: "quiet", role: "status" }, "Waiting for the service…"));
  try {
    const [listing, record] = await Promise.all([call("models"), launched]);
    const page = { remember, openPlan: (model, patient) => show(panels[0], model, patient) };
    const panels = TASKS.flatMap((task) => {
      const models = listing.models.filter((model) => model.routes.includes(task.route));
      return models.length ? [new Panel(task, models, page)] : [];
    });
    if (!panels.length) throw new Error("No model is being served.");
    // A failed launch must not leave an empty form, which could be taken for the patient's.
    const first = record ? await launchedPatient(record, panels) : [panels.find(({ task }) => task.label === before.task) ?? panels[0]];
    for (const panel of panels) tabs.set(panel, button(panel.task.label, () => show(panel)));
    fill(document.getElementById("tasks"), [...tabs.values()]);
    fill(main, panels.map((panel) => panel.element));
    show(...first);
  } catch (problem) {
    fill(main, failure(problem, start));
  }
}

// Nothing is stored, so the browser asks before a reload or Back throws a patient away.
addEventListener("beforeunload", (event) => {
  if ([...tabs.keys()].some(({ desk }) => desk.hasAnyone)) event.preventDefault();
});

start();
