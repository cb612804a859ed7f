// What kind of value each property of a JSON Schema takes, and that value from the text in its field.

import { exactInteger, parseExactly } from "../json.js";

/** References may form a cycle. */
const MAX_DEPTH = 8;

/**
 * What a reference within the schema points at. Any other stands for any value.
 * @param {string} reference
 * @param {Schema} root
 * @returns {Schema}
 */
function target(reference, root) {
  const [start, ...names] = reference.split("/");
  /** @type {any} */
  let found = start === "#" ? root : null;
  for (const name of names) found = found?.[name.replaceAll("~1", "/").replaceAll("~0", "~")];
  return found ?? {};
}

/**
 * The schemas of which a value has to suit one, without the references and unions that Pydantic wraps them in.
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {Schema[]}
 */
function alternatives(schema, root, depth = 0) {
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const inner = $ref ? [target($ref, root)] : allOf?.length === 1 ? allOf : (anyOf ?? oneOf);
  if (!inner || own.properties || depth === MAX_DEPTH) return [own];
  return inner.flatMap((part) => alternatives(part, root, depth + 1)).map((part) => ({ ...part, ...own }));
}

/**
 * All the values that a schema allows, if they are few.
 * @param {Schema} schema
 */
function valuesOf(schema) {
  if (schema.const !== undefined) return [schema.const];
  const types = [schema.type].flat().filter((type) => type !== "null");
  return schema.enum ?? (types.join() === "boolean" ? [true, false] : null);
}

/**
 * @param {string} name
 * @param {Schema} written
 * @param {Schema} root
 */
function describeField(name, written, root) {
  const all = alternatives(written, root);
  const allowsNull = all.some((one) => [one.type].flat().includes("null") || valuesOf(one)?.includes(null));
  const kinds = all.filter((one) => one.type !== "null");
  const types = [...new Set(kinds.flatMap((one) => one.type))].filter((type) => type !== "null");
  const isListed = kinds.length > 0 && kinds.every(valuesOf);
  const choices = isListed ? kinds.flatMap((one) => valuesOf(one) ?? []).filter((value) => value !== null) : null;
  const isText = types.join() === "string" && !choices;
  /** @type {Schema} */
  const rules = kinds.length === 1 ? (kinds[0] ?? {}) : written;
  const usual = written.default ?? (written.default === null ? null : rules.default);
  return {
    name,
    // A title behind a reference is that of a class, which several fields may share.
    title: written.title ?? name,
    description: rules.description,
    rules,
    choices,
    isText,
    isNumber: !choices && types.length > 0 && types.every((type) => type === "integer" || type === "number"),
    isWhole: types.join() === "integer",
    takesText: types.includes("string"),
    allowsNull,
    given: usual === undefined || usual === null ? "" : isText ? String(usual) : JSON.stringify(usual),
  };
}

/** @typedef {ReturnType<typeof describeField> & {isRequired: boolean}} FormField */

/**
 * A schema that lists no properties has one field, with no name, for the whole value.
 * @param {Schema} schema
 * @returns {FormField[]}
 */
export function fieldsOf(schema) {
  const all = alternatives(schema, schema);
  const { properties, required } = (all.length === 1 && all[0]) || schema;
  return Object.entries(properties ?? { "": { title: "Input" } }).map(([name, written]) => ({
    ...describeField(name, written, schema),
    isRequired: !name || Boolean(required?.includes(name)),
  }));
}

/**
 * The schema's own check names no bound of an optional field, but only says that the value suits no alternative.
 * @param {Schema} rules
 * @param {unknown} value
 */
function checkBounds(rules, value) {
  const [amount, length] = [
    typeof value === "number" ? value : NaN,
    typeof value === "string" ? [...value].length : NaN,
  ];
  /** @type {[boolean, string][]} */
  const all = [
    [amount < Number(rules.minimum), `must be at least ${rules.minimum}`],
    [amount > Number(rules.maximum), `must be at most ${rules.maximum}`],
    [amount <= Number(rules.exclusiveMinimum), `must be above ${rules.exclusiveMinimum}`],
    [amount >= Number(rules.exclusiveMaximum), `must be below ${rules.exclusiveMaximum}`],
    [length < Number(rules.minLength), `must have at least ${rules.minLength} characters`],
    [length > Number(rules.maxLength), `must have at most ${rules.maxLength} characters`],
  ];
  const broken = all.find(([isBroken]) => isBroken);
  if (broken) throw new Error(broken[1]);
}

/**
 * @param {FormField} field
 * @param {string} text Not blank.
 */
function parse(field, text) {
  if (field.isText) return text;
  if (/^\s*-?\d+\s*$/.test(text)) return exactInteger(text.trim());
  // A number field also takes forms that JSON does not, such as .5.
  if (field.isNumber && Number.isFinite(Number(text))) return Number(text);
  try {
    return parseExactly(text);
  } catch {
    if (field.takesText) return text;
    throw new Error(field.isNumber ? "must be a number" : 'must be JSON, such as ["one", "two"] or {"name": "value"}');
  }
}

/**
 * The value that a field's text stands for, or undefined if the field is to be left out. It throws what is wrong.
 * @param {FormField} field
 * @param {string} text
 * @returns {unknown}
 */
export function valueOfField(field, text) {
  if (field.isText ? text !== "" : text.trim() !== "") {
    const value = parse(field, text);
    checkBounds(field.rules, value);
    return value;
  }
  // A field that has been emptied must not get its default back.
  if (field.allowsNull && (field.isRequired || field.given !== "")) return null;
  if (field.isRequired) throw new Error("needs a value");
  return undefined;
}
