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
