// Numbers and times, in the forms that the terminal uses.

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 60_000) return `${(Math.floor(ms / 100) / 10).toFixed(1)}s`;
  const [minutes, seconds] = [Math.floor(ms / 60_000), Math.floor(ms / 1000) % 60];
  const padded = (/** @type {number} */ part) => String(part).padStart(2, "0");
  return minutes < 60 ? `${minutes}m${padded(seconds)}s` : `${Math.floor(minutes / 60)}h${padded(minutes % 60)}m`;
}

/** @param {number | null} usd */
export function cost(usd) {
  if (usd === null) return "–";
  if (usd >= 0.0001) return `$${usd.toFixed(usd >= 1 ? 2 : 4)}`;
  if (usd >= 0.000001) return `$${usd.toFixed(6).replace(/0+$/, "")}`;
  return usd > 0 ? "<$0.000001" : "$0";
}

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Usage} usage */
export function tokens(usage) {
  const cached = usage.cached_tokens ? ` (${number(usage.cached_tokens)} cached)` : "";
  return `${number(usage.input_tokens)} in${cached} · ${number(usage.output_tokens)} out`;
}

/** @param {number} share */
export function percent(share) {
  return `${Math.round(share * 100)}%`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const CALENDAR = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} unixMs */
export function when(unixMs) {
  const time = new Date(unixMs);
  if (!time.getTime()) return "–";
  return (time.toDateString() === new Date().toDateString() ? CLOCK : CALENDAR).format(time);
}

/**
 * For the little outside text that llm-do has not cleaned: a schema's words, and the name of a chosen file.
 * @param {unknown} text
 */
export function plain(text) {
  return String(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, " ");
}

/** @param {string} id */
export function short(id) {
  return id.slice(0, 8);
}

/** @param {string} path */
export function lastPart(path) {
  return path.split(/[/\\]/).findLast(Boolean) ?? path;
}
