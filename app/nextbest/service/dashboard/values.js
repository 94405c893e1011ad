// From what was typed to a feature's value, and back into the unit that was chosen.

import * as words from "./words.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const THOUSANDS = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;
const FIGURE = String.raw`(-?\d+(?:\.\d+)?)`;

export const choicesOf = (feature) => (feature.type === "boolean" ? [true, false] : feature.values);

/** By name. Each has `units`, which maps another unit to the factor and the offset that turn it into the feature's own. */
export function featuresOf({ features, other_units: others }) {
  const units = new Map(Object.entries(others));
  return new Map(features.map((feature) => [feature.name, { ...feature, units: new Map(Object.entries(units.get(feature.name) ?? {})) }]));
}

/** In the feature's own unit. It is null while empty, and text if it is no number, for the service to explain. */
export function valueOf(feature, { given = null, unit = "" } = {}) {
  if (typeof given !== "string") return given;
  if (choicesOf(feature) || !given.trim()) return given.trim() ? given : null;
  let text = given.trim();
  const written = [feature.unit, ...(feature.units?.keys() ?? [])].find((each) => each && text.toLowerCase().endsWith(each.toLowerCase()));
  if (written) [text, unit] = [text.slice(0, -written.length).trim(), written];
  const readings = readingsOf(text).map((number) => inOwnUnit(feature, number, unit));
  const likely = readings.length > 1 ? readings.filter((number) => isPlausible(feature, number)) : readings;
  return likely.length === 1 ? likely[0] : given.trim();
}

/** 1,234 may have a decimal comma or a mark of thousands. Nobody writes 1,000 for one. */
export function readingsOf(text) {
  const decimal = !/^[1-9]\d*,000$/.test(text) && text.replace(",", ".");
  const texts = [THOUSANDS.test(text) && text.replaceAll(",", ""), decimal];
  return texts.filter((each) => each && NUMBER.test(each) && Number.isFinite(+each)).map(Number);
}

export function inOwnUnit(feature, number, unit) {
  if (!feature.units?.has(unit)) return number;
  const [factor, offset] = feature.units.get(unit);
  const value = number * factor + offset;
  return feature.type === "integer" ? Math.round(value) : +value.toPrecision(5);
}

function isPlausible(feature, number) {
  const isWhole = feature.type !== "integer" || Number.isInteger(number);
  return isWhole && number >= (feature.min ?? -Infinity) && number <= (feature.max ?? Infinity) && !isSuspect(feature, number);
}

/** A value far from the usual ones may be a slip of unit. Below them the distance is a ratio, since few can fall under zero. */
export function isSuspect({ usual }, value) {
  if (typeof value !== "number" || !Array.isArray(usual)) return false;
  const [low, high] = usual;
  const reach = 3 * (high - low);
  return value > high + reach || value < (low > 0 ? low * (low / high) ** 1.2 : low - reach);
}

/** The feature as `words` should show it: with the chosen `unit`, and with `convert` from its `ownUnit`. */
export function inChosenUnit(feature, { unit } = {}) {
  if (!feature.units?.has(unit)) return feature;
  const [factor, offset] = feature.units.get(unit);
  return { ...feature, unit, ownUnit: feature.unit, convert: (value) => (value - offset) / factor };
}

export const inChosenUnits = (features, entries) => new Map([...features].map(([name, feature]) => [name, inChosenUnit(feature, entries.get(name))]));

/** A message from the service, with its amounts of this feature in the chosen unit. */
export function restated(message, feature) {
  if (!feature?.convert) return message;
  const unit = feature.ownUnit.replace(/\W/g, "\\$&");
  const amounts = new RegExp(`(?:${FIGURE} to )?${FIGURE} (?:\\(${unit}\\)|${unit})(?:, not ${FIGURE})?`, "g");
  const figure = (text) => words.figure(feature, +text);
  return message.replace(amounts, (_, from, to, sent) => `${from ? `${figure(from)} to ` : ""}${words.amount(feature, +to)}${sent ? `, not ${figure(sent)}` : ""}`);
}
