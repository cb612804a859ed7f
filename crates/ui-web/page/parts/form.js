// The fields for a JSON Schema's object. What has no control of its own is typed as JSON.

import { h, typed } from "../dom.js";
import { plain } from "../format.js";
import { exactInteger, parseExactly } from "../json.js";

/** What is in each field, as text. The field with no name is for a schema that lists none. @typedef {Record<string, string>} Typed */

/** @param {Schema} schema */
function describe(schema) {
  const listed = Object.entries(schema.properties ?? {});
  /** @type {[string, Schema][]} */
  const all = listed.length || schema.properties ? listed : [["", { title: "Input" }]];
  return all.map(([name, field]) => {
    const type = [field.type].flat().find((type) => type !== "null");
    const constants = field.oneOf?.every((choice) => choice.const !== undefined)
      ? field.oneOf.map((choice) => choice.const)
      : null;
    const choices = field.enum ?? constants ?? (type === "boolean" ? [true, false] : null);
    const isText = type === "string" && !choices;
    const given = field.default === undefined ? "" : isText ? String(field.default) : JSON.stringify(field.default);
    return { name, field, type, choices, isText, given, isRequired: !name || Boolean(schema.required?.includes(name)) };
  });
}

/**
 * @param {Typed} values
 * @param {{name: string, given: string}} field
 */
function textOf(values, { name, given }) {
  return Object.hasOwn(values, name) ? String(values[name]) : given;
}

/**
 * @param {Schema} schema
 * @param {Typed} values It is changed as the person types.
 * @param {() => void} changed
 */
export function formFields(schema, values, changed) {
  const controls = describe(schema).map((about) => {
    const { name, field, type, choices, isText, isRequired } = about;
    const oninput = (/** @type {Event} */ event) => {
      values[name] = typed(event);
      changed();
    };
    const props = { value: textOf(values, about), required: isRequired, oninput };
    const option = (/** @type {unknown} */ choice) =>
      h(
        "option",
        { value: JSON.stringify(choice) },
        plain(typeof choice === "string" ? choice : JSON.stringify(choice)),
      );
    let control = h("textarea", { ...props, rows: 1, placeholder: isText ? null : "JSON" });
    if (choices) control = h("select", props, h("option", { value: "" }), choices.map(option));
    else if (type === "integer" || type === "number")
      control = h("input", { ...props, type: "number", step: type === "integer" ? 1 : "any" });
    return h(
      "label",
      { key: name },
      h("span", {}, plain(field.title ?? name), !isRequired && h("span.faint", {}, " optional")),
      control,
      field.description && h("small.faint", {}, plain(field.description)),
    );
  });
  return h("div.form", {}, controls);
}

/**
 * The object that the fields stand for. An empty field is left out.
 * @param {Schema} schema
 * @param {Typed} values
 * @returns {object}
 */
export function formValue(schema, values) {
  const filled = describe(schema).filter((about) => textOf(values, about) !== "");
  const entries = filled.map((about) => {
    const text = textOf(values, about);
    if (about.isText) return [about.name, text];
    if (/^-?\d+$/.test(text)) return [about.name, exactInteger(text)];
    try {
      return [about.name, parseExactly(text)];
    } catch {
      // A number field also takes forms that JSON does not, such as .5.
      if (Number.isFinite(Number(text))) return [about.name, Number(text)];
      throw new Error(`${about.name || "The input"} must be JSON, such as ["one", "two"] or {"name": "value"}.`);
    }
  });
  return entries[0]?.[0] === "" ? entries[0][1] : Object.fromEntries(entries);
}
