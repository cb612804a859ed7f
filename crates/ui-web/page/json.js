// JSON whose integers keep their digits. JavaScript's own numbers are rounded above 2^53.

/** Browsers that can give and write a number's own text have this. @type {((text: string) => unknown) | undefined} */
const rawJson = Reflect.get(JSON, "rawJSON");

const MIN_INTEGER = -(2n ** 63n);
const MAX_INTEGER = 2n ** 64n - 1n;

/**
 * A value that `JSON.stringify` writes with these very digits. Past 64 bits it is a string, as everywhere in llm-do.
 * @param {string} digits
 * @returns {unknown}
 */
export function exactInteger(digits) {
  const integer = BigInt(digits);
  if (Number.isSafeInteger(Number(integer))) return Number(integer);
  const isLong = integer < MIN_INTEGER || integer > MAX_INTEGER;
  return isLong || !rawJson ? String(integer) : rawJson(String(integer));
}

/**
 * Like `JSON.parse`, with each large integer as `exactInteger` gives it.
 * @param {string} text
 */
export function parseExactly(text) {
  if (!/(^|[:,[])\s*-?\d{16}/.test(text)) return JSON.parse(text);
  // A string is matched whole, so that the digits in it are passed over.
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
  const isLarge = (/** @type {string} */ token) => /^-?[1-9]\d{15,}$/.test(token);
  if (!rawJson)
    return JSON.parse(text.replace(tokens, (token) => (isLarge(token) ? JSON.stringify(exactInteger(token)) : token)));
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const revive = (_, value, context) =>
    context?.source && isLarge(context.source) ? exactInteger(context.source) : value;
  return JSON.parse(text, revive);
}
