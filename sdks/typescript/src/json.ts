/** `JSON.stringify` would turn a Map, a Set or a Response into `{}`, and say nothing. */
export function toJson(value: unknown): unknown {
  if (typeof value === "string") return value;
  return JSON.parse(JSON.stringify(value, keepingContent) ?? "null");
}

function keepingContent(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return String(value);
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (kind !== "Object") throw new TypeError(`a ${kind} cannot be made JSON`);
  return value;
}

const LONG_INTEGER = /(?<![\d.])\d{16}/;

/** An integer that a number would round is given as text. */
export function fromJson(text: string): unknown {
  return JSON.parse(text, LONG_INTEGER.test(text) ? keepingDigits : undefined);
}

function keepingDigits(_: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? "";
  return /^-?\d{16,}$/.test(source) && String(value) !== source ? source : value;
}
