// What must stay in plain sight: warnings, failures, and the limits of the model.

import { button, h } from "./dom.js";
import * as words from "./words.js";

const NAMED = 6;
// One line for all the features that share a warning.
const SHARED = {
  suspect: "Far from the usual values, so check the number and its unit",
  outside_training_range: "Outside anything in the model's data, so its effect may be misjudged",
  plan_outside_training_range: "The plan goes outside anything in the model's data",
};
const PLAINER = {
  time_limit: "The search ran out of time, so a better plan may exist.",
};
// The page says these in its own place.
const SAID_ELSEWHERE = ["benefit_uncertain", "imputed_not_advised", "no_gain", "nothing_can_change", "budget_too_small"];

const isNote = ({ code, severity }) => severity === "info" || code === "not_supported";

/** What is good to know, but casts no doubt on the answer. */
export function notes(notices) {
  const items = notices.filter(isNote).map(({ message }) => h("li", {}, message));
  return items.length > 0 && [h("h3", {}, "Also worth knowing"), h("ul", { class: "notes" }, items)];
}

export function warnings(notices, features) {
  const labels = (names) => {
    const all = names.map((name) => features.get(name).label);
    return words.list(all.length > NAMED + 1 ? [...all.slice(0, NAMED), `${all.length - NAMED} more`] : all);
  };
  const shared = Object.entries(SHARED).map(([code, text]) => {
    const names = notices.filter((each) => each.code === code).map((each) => each.feature);
    return names.length > 0 && `${text}: ${labels(names)}.`;
  });
  const own = notices.filter((each) => !(each.code in SHARED || SAID_ELSEWHERE.includes(each.code) || isNote(each) || each.severity === "critical"));
  const lines = new Set([...own.map(({ code, message }) => PLAINER[code] ?? message), ...shared]);
  const items = [...lines].filter(Boolean).map((line) => h("li", {}, line));
  return items.length > 0 && h("ul", { class: "notice warnings", "aria-label": "Warnings" }, items);
}

/** After a 409 the view must start again from the new model; anything else can be tried again. */
export function failure(problem, retry, reopen) {
  const isRetrained = problem.status === 409;
  return h(
    "div",
    { class: "notice failure", role: "alert" },
    h("p", {}, isRetrained ? "The model has been updated since this page was opened." : words.sentence(problem.message)),
    isRetrained ? button("Go on with the new model", reopen) : button("Try again", retry),
  );
}

export function limits(info, task) {
  const auc = task === "recommend" && info.quality.risk?.auc;
  const basis = `It learned from ${words.count(info.training.rows, "record")}`;
  const lines = [
    task === "recommend"
      ? info.training.rows > 0 && "It shows what goes together in its data, not what a change is proven to do."
      : "It names the class with the least expected cost of error. It can be wrong.",
    ...info.limits,
    info.training.rows > 0 && (auc ? `${basis}. Its AUC is ${words.rounded(auc, 2)}, where 0.5 is chance and 1 is perfect.` : `${basis}.`),
    "This is not a medical device. It does not replace a clinician's judgement.",
  ];
  return h(
    "section",
    { class: "card limits" },
    h("h2", {}, "Limits of this model"),
    h("ul", {}, lines.filter(Boolean).map((line) => h("li", {}, line))),
    h("p", { class: "quiet small" }, `Model ${info.name}, version ${info.model_version}`),
  );
}
