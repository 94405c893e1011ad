// A plan's figures: the statement that leads it, what it gains and costs in 100 people, and what drives the risk.

import { bar, h, svg } from "../dom.js";
import * as words from "../words.js";

const IN_A_ROW = 20;
const EFFECTS_SHOWN = 6;
const DRIVERS_SHOWN = 5;
const NOTICEABLE = 0.005;
const BASES = {
  trials: "The benefit rests on published studies.",
  data: "The benefit rests on what goes together in the model's data.",
  mixed: "The benefit rests partly on published studies, and partly on what goes together in the model's data.",
};

const strong = (risk) => h("strong", {}, words.percent(risk));
const within = (risk) => Math.min(1, Math.max(0, risk));

/** With no benefit it is the model's own figure, which a search makes too hopeful. */
export const riskWith = (plan, bound = "estimate") => (plan.benefit ? within(plan.risk_before - plan.benefit[bound]) : plan.risk_after);

/** Null if the ends of the range would read the same. */
export function rangeWith(plan) {
  const [low, high] = ["high", "low"].map((bound) => words.percent(riskWith(plan, bound)));
  return low === high ? null : `probably between ${low} and ${high}`;
}

/** A figure for the next ten years would distract from care that is needed today. */
export const isUrgent = ({ warnings }) => warnings.some(({ severity }) => severity === "critical");

export function headline(plan) {
  if (isUrgent(plan) || !plan.applies) return noFigure(plan);
  const [today, after, { risk_range: unsure }] = [plan.risk_before, riskWith(plan), plan];
  const hasSteps = plan.changes.length + plan.actions.length > 0;
  const isAssumed = Object.keys(plan.imputed).length > 0;
  const isUnsure = unsure ? words.percent(unsure.low) !== words.percent(unsure.high) : isAssumed;
  const withPlan = words.percent(after) === words.percent(today) ? "about the same" : strong(after);
  const lines = [
    !hasSteps && whyNoChange(plan),
    hasSteps && !plan.benefit && "That is the model's own figure. It was not checked, and is likely too hopeful.",
    // The range of the benefit takes the assumed values as true.
    hasSteps && rangeWith(plan) && `${isUnsure ? "If the assumed values are right, then with" : "With"} the plan it is ${rangeWith(plan)} (an 80% range).`,
    hasSteps && plan.benefit?.low <= 0 && "This plan may bring no benefit at all.",
    isUnsure && (unsure ? `With every value known, today's risk would probably be between ${words.percent(unsure.low)} and ${words.percent(unsure.high)}.` : "Some values are assumed."),
  ];
  const text = h(
    "div",
    { class: "statement" },
    h("p", { class: "quiet small" }, words.sentence(plan.interpretation)),
    h("p", { class: "value" }, "The risk is ", isUnsure && "about ", strong(today), " today", hasSteps && [", and ", withPlan, " with this plan"], "."),
    lines.filter(Boolean).map((line) => h("p", {}, line)),
  );
  return h("div", { class: "headline" }, text, hundredPeople(today, Math.min(today, after)));
}

/** The warnings beside it give the reason. */
function noFigure(plan) {
  const hasSteps = plan.changes.length + plan.actions.length > 0;
  const isTooEarly = plan.warnings.some(({ code }) => code === "too_little_known");
  const [title, text] = isUrgent(plan)
    ? ["Care is needed now.", `No risk is shown until this has been seen to.${hasSteps ? " The steps below are for a clinician to agree then." : ""}`]
    : [isTooEarly ? "Too little is known to give a risk." : "This model gives no risk for this person.", hasSteps && "The steps below are advised whatever the risk."];
  return h("div", { class: `statement no-figure ${isUrgent(plan) ? "is-urgent" : ""}` }, h("p", { class: "value" }, title), text && h("p", {}, text));
}

/** An empty plan must not be heard as "all is well". */
function whyNoChange({ budget, warnings }) {
  const has = (wanted) => warnings.some(({ code }) => code === wanted);
  if (has("budget_too_small") || budget === 0) return "This much effort covers no change.";
  if (has("imputed_not_advised")) return "Too little is known to advise a change.";
  return "Of the changes that this model knows and may advise here, none lowers it.";
}

function hundredPeople(today, after) {
  const [ill, still] = [today, after].map((risk) => Math.round(100 * risk));
  const kind = (n) => (n < still ? "still" : n < ill ? "spared" : "well");
  const person = (n) =>
    svg("path", { class: kind(n), d: `M${(n % IN_A_ROW) * 10 + 5} ${Math.floor(n / IN_A_ROW) * 16}a2.4 2.4 0 1 0 .01 0zm-3.5 14v-5a3.5 3.5 0 0 1 7 0v5z` });
  const key = (name, text) => [" ", h("span", { class: `key ${name}` }, text)];
  const keys = [
    key("still", `${still === 100 ? "More than 99" : still || "Fewer than 1"} affected${ill > still ? " even with the plan" : ""}`),
    after < today && key("spared", `${ill - still || "Fewer than 1"} spared by ${ill > still ? "it" : "the plan"}`),
    key("well", `${ill === 0 ? "More than 99" : 100 - ill || "Fewer than 1"} not affected`),
  ];
  const picture = svg("svg", { viewBox: "0 -1 200 80", "aria-hidden": "true" }, Array.from({ length: 100 }, (_, n) => person(n)));
  return h("figure", { class: "people" }, picture, h("figcaption", {}, "Of 100 people like this:", keys));
}

const inAHundred = (risk) => (risk > 0 && risk < NOTICEABLE ? "under 1" : risk > 1 - NOTICEABLE && risk < 1 ? "over 99" : String(Math.round(100 * risk)));

/** Gain, harms and years, side by side. A model without a lifetime knows only the first. */
export function tradeOff(plan, { lifetime, outcomes }) {
  if (!lifetime || !(plan.changes.length + plan.actions.length)) return null;
  const tile = (title, ...body) => h("div", { class: "tile" }, h("h3", {}, title), body);
  const line = ({ outcome, label, before, after }) => {
    const [from, to] = [before, after].map(inAHundred);
    const finer = [before, after].map((risk) => words.rounded(100 * risk, 1));
    // A chance of dying of something else is only a rough background to the plan, so just its change is told.
    const change = `about ${inAHundred(Math.abs(after - before))} ${after < before ? "fewer" : "more"}`;
    const text = outcomes[outcome]?.fatal ? change : from !== to ? `${to} instead of ${from}` : finer[0] === finer[1] ? `${from} either way` : `${finer[1]} instead of ${finer[0]}`;
    return h("li", {}, h("span", {}, label), " ", h("strong", {}, text));
  };
  const moved = plan.outcomes.filter(({ before, after }) => Math.abs(after - before) >= NOTICEABLE).sort((a, b) => Math.abs(b.after - b.before) - Math.abs(a.after - a.before));
  const [gains, harms] = [moved.filter(({ before, after }) => after < before), moved.filter(({ before, after }) => after > before)];
  const { estimate, low, high } = plan.years_gained;
  const span = (years) => (Math.abs(years) < 1 ? words.count(Math.round(12 * years), "month") : `${words.rounded(years, 1)} years`);
  const per = `in 100 people over ${words.count(lifetime.horizon, "year")}`;
  return h(
    "div",
    { class: "trade-off" },
    tile(`Gain, ${per}`, h("ul", { class: "gains" }, [{ label: plan.outcome.replace(/^.*\brisk of (\w)/i, (_, first) => first.toUpperCase()), before: plan.risk_before, after: riskWith(plan) }, ...gains].map(line))),
    tile(`Harms, ${per}`, harms.length ? h("ul", {}, harms.map(line)) : h("p", {}, "None that this model counts rises by as much as 1 in 200.")),
    tile(
      "Years, if it is kept up for life",
      h("p", { class: "value" }, Math.abs(estimate) < 1 / 24 ? "Under a month" : `About ${span(Math.abs(estimate))} ${estimate > 0 ? "more" : "less"}`),
      h("p", {}, "alive and free of this outcome, on average.", low !== null && low > 0 && span(low) !== span(high) && ` Probably ${span(low).replace(" years", "")} to ${span(high)}.`),
    ),
  );
}

/** From /predict with `explain`. An assumed value is no finding, so it is not named. */
export function drivers({ drivers: all, base_risk: typical, imputed }, instance, features) {
  const named = (all ?? []).filter(({ feature, contribution }) => !Object.hasOwn(imputed, feature) && Math.abs(contribution) >= 0.0005).slice(0, DRIVERS_SHOWN);
  const largest = Math.max(...named.map(({ contribution }) => Math.abs(contribution)));
  const line = ({ feature, contribution }) =>
    h(
      "li",
      {},
      h("span", {}, words.finding(features.get(feature), instance[feature])),
      h("span", { class: "share" }, bar(Math.abs(contribution) / largest, contribution > 0 ? "against" : ""), `${contribution > 0 ? "+" : "−"}${words.rounded(Math.abs(100 * contribution), 1)}`),
    );
  const note = `In points, against the model's typical person, whose risk is ${words.percent(typical)}. This is not what a change would bring.`;
  return named.length > 0 && [h("h3", {}, "What drives the risk"), h("ul", { class: "effects drivers" }, named.map(line)), h("p", { class: "quiet small" }, note)];
}

/** The largest first, each in the unit that it was typed in. */
export function effects(plan, features) {
  // An action's own label says what it sets, and an assumed value has no "now".
  const isTold = ({ feature, after }) => !Object.hasOwn(plan.imputed, feature) && typeof after === "number" && features.get(feature).type !== "category";
  const lines = plan.effects
    .filter(isTold)
    .map((effect) => effectInWords(features.get(effect.feature), effect))
    .filter(Boolean)
    .sort((a, b) => b.size - a.size)
    .map(({ label, text }) => h("li", {}, h("span", {}, label), " ", h("span", { class: "amount" }, text)));
  const more = lines.slice(EFFECTS_SHOWN);
  return [
    lines.length > 0 && [h("h3", {}, "Expected with the plan"), h("ul", { class: "effects" }, lines.slice(0, EFFECTS_SHOWN))],
    more.length > 0 && h("details", {}, h("summary", {}, `${more.length} smaller`), h("ul", { class: "effects" }, more)),
  ];
}

/** It is false for an effect too small to show. */
function effectInWords(feature, effect) {
  const { unit, convert = Number } = feature;
  const isChance = feature.type === "boolean";
  const range = isChance ? [0, 1] : (feature.usual ?? [feature.training_min ?? feature.min, feature.training_max ?? feature.max]);
  const [before, after, low, high] = [effect.before, effect.after, ...range].map(convert);
  const span = Math.abs(high - low) || 1;
  // Two digits of the usual spread are all that a forecast can bear, or three if today's value has them.
  const least = Math.min(19, Math.max(0, 1 - Math.floor(Math.log10(span))));
  const digits = least + (Math.abs(before - before.toFixed(least)) > span / 1000);
  const [from, to] = [before, after].map((n) => (isChance ? words.percent(n, 0) : words.rounded(n, digits)));
  const text = isChance ? `a chance of ${to} (now ${typeof effect.before === "boolean" ? words.value(effect.before) : from})` : `about ${words.withUnit(to, unit)} (now ${from})`;
  return from !== to && { label: feature.label, text, size: Math.abs(after - before) / span };
}

export function ownFigure(plan) {
  const own = `The model's own figure for the risk with this plan is ${words.percent(plan.risk_after)}.`;
  const proof = plan.optimal ? "No plan for this effort has a lower one." : "This is the best plan that was found.";
  const basis = plan.benefit && BASES[plan.benefit.basis];
  return h("details", {}, h("summary", {}, "Details"), h("p", { class: "small" }, [own, proof, basis].join(" ")));
}
