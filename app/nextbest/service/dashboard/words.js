// Numbers and values as a patient should read them. Rounding never makes a thing look certain.

const upTo = (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits });
const exactly = (digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const inFull = new Intl.NumberFormat("en", { maximumSignificantDigits: 15, useGrouping: false });

export function percent(share, digits = 1) {
  const least = 10 ** -digits;
  if (share * 100 < least / 2) return `under ${least}%`;
  if (share * 100 >= 100 - least / 2) return `over ${100 - least}%`;
  return `${exactly(digits).format(share * 100)}%`;
}

export function money(amount, currency) {
  const figure = amount % 1 === 0 ? upTo(0) : amount < 0.1 ? inFull : exactly(2);
  return [figure.format(amount), currency].filter(Boolean).join(" ");
}

export const rounded = (number, digits) => exactly(digits).format(number);

export function value(given) {
  if (typeof given === "boolean") return given ? "yes" : "no";
  return typeof given === "number" ? inFull.format(given) : String(given);
}

export const withUnit = (text, unit) => (!unit ? text : unit === "%" ? `${text}%` : `${text} ${unit}`);

/** Without its unit, and with no more digits than anyone reads. A feature in another unit has `convert`. */
export function figure({ convert }, given) {
  if (typeof given !== "number") return value(given);
  const [number, digits] = convert ? [convert(given), 3] : [given, 4];
  return value(Math.abs(number) >= 10 ** (digits - 1) ? Math.round(number) : +number.toPrecision(digits));
}

export const amount = (feature, given) => (typeof given === "number" ? withUnit(figure(feature, given), feature.unit) : value(given));

/** With the date of its entry, if that is from a record. */
export const dated = (text, { source }) => (source?.date ? `${text} (${source.date})` : text);

export const finding = (feature, given) => `${feature.label}: ${given === null ? "not available" : amount(feature, given)}`;

/** A change as advice, which no one could take for a range. */
export function advice(feature, { before, after }) {
  if (typeof after === "boolean") return `${feature.label}: aim for “${value(after)}” (now “${value(before)}”)`;
  if (typeof after === "string") return `${feature.label}: change to “${after}” (now “${before}”)`;
  // Only a habit can be cut down or stopped. A weight or a score is lowered.
  const isHabit = /(per |a |\/)(day|week|month)/.test(feature.unit);
  const verb = feature.type === "category" ? "change" : after > before ? "raise" : isHabit ? "cut down" : "lower";
  const aim = isHabit && after === 0 && before > 0 ? "stop altogether" : `${verb} to ${amount(feature, after)}`;
  return `${feature.label}: ${aim} (now ${amount(feature, before)})`;
}

/** Whole percentages that add up to 100, by largest remainders. */
export function shares(amounts) {
  const total = amounts.reduce((sum, each) => sum + each, 0);
  const exact = amounts.map((each) => (100 * each) / total);
  const whole = exact.map(Math.floor);
  const byRemainder = [...exact.keys()].sort((a, b) => (exact[b] % 1) - (exact[a] % 1));
  for (const at of byRemainder.slice(0, 100 - whole.reduce((sum, each) => sum + each, 0))) whole[at] += 1;
  return whole;
}

// Both leave a word such as eGFR or LDL as it is.
export const capitalised = (text) => text.replace(/^\p{Ll}(?!\p{Lu})/u, (first) => first.toUpperCase());
export const lowered = (text) => text.replace(/^\p{Lu}(?!\p{Lu})/u, (first) => first.toLowerCase());

/** A condition from the spec, with its features' labels. Its amounts are in their own units. */
export function condition(formula, features) {
  const named = (word) => {
    const feature = features.find(({ name }) => name === word);
    return !feature ? word : feature.type === "boolean" ? `“${lowered(feature.label)}”` : lowered(feature.label) + (/g\//.test(feature.unit) ? ` in ${feature.unit}` : "");
  };
  const inPercent = formula.replace(/\brisk ([<>]=?) ([\d.]+)/g, (_, sign, share) => `risk ${sign} ${+(100 * share).toPrecision(3)}%`);
  return inPercent.replace(/[\p{L}_][\p{L}\d_]*/gu, named).replaceAll(">=", "≥").replaceAll("<=", "≤").replaceAll("==", "is").replace(/\s+/g, " ");
}

export const sentence = (text) => text && capitalised(text) + (/[.?!]$/.test(text) ? "" : ".");

export const list = (items, type) => new Intl.ListFormat("en", { type }).format(items);

export const people = (number) => (number === 1 ? "1 person" : `${upTo(0).format(number)} people`);

export const count = (number, noun) => `${upTo(0).format(number)} ${noun}${number === 1 ? "" : "s"}`;
