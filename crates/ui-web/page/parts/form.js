// The fields for a JSON Schema's object. What has no control of its own is typed as JSON.

import { h, typed } from "../dom.js";
import { plain } from "../format.js";
import { fieldsOf, valueOfField } from "./fields.js";

/** What is in each field, as text. @typedef {Record<string, string>} Typed */

/**
 * @param {Typed} values
 * @param {{name: string, given: string}} field
 */
function textOf(values, { name, given }) {
  return Object.hasOwn(values, name) ? String(values[name]) : given;
}

/** @param {string} path Within a field's value, as in `0/name`. */
function partName(path) {
  return path
    .split("/")
    .map((step) => (/^\d+$/.test(step) ? `item ${Number(step) + 1}` : step))
    .join(", ");
}

/**
 * Sorts the faults in an error by their fields. Both llm-do and `formValue` write them as "`path`: what; …".
 * @param {Schema} schema
 * @param {string | null} error
 */
function sortFaults(schema, error) {
  const names = fieldsOf(schema).map(({ name }) => name);
  /** @type {Map<string, string[]>} */
  const byField = new Map();
  const others = [];
  for (const fault of error?.split(/; (?=[`"])/) ?? []) {
    const [, name = "", inner, what] = /^`([^`/]*)(?:\/([^`]*))?`: (.*)$/s.exec(fault) ?? [];
    if (what && names.includes(name))
      byField.set(name, [...(byField.get(name) ?? []), inner ? `${partName(inner)}: ${what}` : what]);
    else others.push(fault);
  }
  return { byField, rest: others.join("; ") || null };
}

/**
 * The part of an error that `formFields` does not show at a field.
 * @param {Schema | null} schema
 * @param {string | null} error
 */
export function errorBesideFields(schema, error) {
  return schema ? sortFaults(schema, error).rest : error;
}

/** @param {unknown} choice */
function option(choice) {
  const value = JSON.stringify(choice);
  return h("option", { value }, plain(typeof choice === "string" ? choice : value));
}

/**
 * @param {Schema} schema
 * @param {Typed} values
 * @param {(name: string, text: string) => void} changed
 * @param {string | null} error Why the form was refused when it was last sent.
 */
export function formFields(schema, values, changed, error) {
  const { byField } = sortFaults(schema, error);
  const controls = fieldsOf(schema).map((field) => {
    const { name, choices, isText, description } = field;
    const faults = byField.get(name);
    const isNeeded = field.isRequired && !field.allowsNull;
    const props = {
      value: textOf(values, field),
      required: isNeeded,
      "aria-invalid": faults && "true",
      oninput: (/** @type {Event} */ event) => changed(name, typed(event)),
    };
    let control = h("textarea", { ...props, rows: 1, placeholder: isText || field.takesText ? null : "JSON" });
    if (choices) control = h("select", props, h("option", { value: "" }), choices.map(option));
    else if (field.isNumber) control = h("input", { ...props, type: "number", step: field.isWhole ? 1 : "any" });
    return h(
      "div",
      { key: name },
      h(
        "label",
        {},
        h("span", {}, plain(field.title), !isNeeded && h("span.faint", {}, " optional")),
        control,
        description && h("small.faint", {}, plain(description)),
      ),
      faults && h("p.fault", { role: "alert" }, plain(faults.join("; "))),
    );
  });
  return h("div.form", { key: "form" }, controls);
}

/**
 * The object that the fields stand for. It throws one error with the faults of all fields.
 * @param {Schema} schema
 * @param {Typed} values
 * @returns {object}
 */
export function formValue(schema, values) {
  /** @type {[string, any][]} */
  const entries = [];
  const faults = [];
  for (const field of fieldsOf(schema)) {
    try {
      const value = valueOfField(field, textOf(values, field));
      if (value !== undefined) entries.push([field.name, value]);
    } catch (error) {
      faults.push(`\`${field.name}\`: ${error instanceof Error ? error.message : error}`);
    }
  }
  if (faults.length) throw new Error(faults.join("; "));
  return entries[0]?.[0] === "" ? entries[0][1] : Object.fromEntries(entries);
}
