// The small pieces that several screens use.

import { h, typed } from "../dom.js";
import { number, short } from "../format.js";
import { go, here, param } from "../navigation.js";

/** @import {Child, Props} from "../dom.js" */

/** @param {string} status */
export function badge(status) {
  return h("span.badge", { "data-status": status }, status);
}

/**
 * The mark of a run whose changes to files have been taken back.
 * @param {RunSummary} run
 */
export function undoneMark(run) {
  return run.isUndone && badge("undone");
}

/**
 * @param {string} id
 * @param {Child} text
 */
export function runLink(id, text = h("code", {}, short(id))) {
  return h("a", { href: `/runs/${id}` }, text);
}

/** @param {string | null} message */
export function failure(message) {
  return message ? h("p.notice.bad", { role: "alert" }, message) : null;
}

/** @param {string[]} messages */
export function warnings(messages) {
  return h(
    "div.stack",
    {},
    messages.map((message) => h("p.notice.warn", {}, message)),
  );
}

/**
 * What stands in place of a list with nothing in it.
 * @param {string} heading
 * @param {Child[]} advice
 */
export function empty(heading, ...advice) {
  return h(
    "section.empty",
    {},
    h("h2", {}, heading),
    advice.map((line) => (typeof line === "string" ? h("p", {}, line) : line)),
  );
}

/** @param {string[]} lines */
export function commands(...lines) {
  return h("pre", { tabindex: 0 }, lines.join("\n"));
}

/**
 * Text that may be long, in a box that the keyboard can scroll.
 * @param {string} text
 */
export function block(text) {
  return h("pre.block", { tabindex: 0 }, text);
}

/** @param {Field[]} all */
export function fields(all) {
  return h(
    "dl.fields",
    {},
    all.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, block(value)))),
  );
}

/** @param {SentFile[]} all */
export function files(all) {
  const file = (/** @type {SentFile} */ { name, image }) =>
    image
      ? h("a", { href: image, target: "_blank" }, h("img", { src: image, alt: name, loading: "lazy" }))
      : h("span.chip", {}, name);
  return h("div.files", {}, all.map(file));
}

/**
 * A field whose value is a part of the address.
 * @param {string} name
 * @param {string} label
 */
export function searchField(name, label) {
  const oninput = (/** @type {Event} */ event) => go(here({ [name]: typed(event), from: "" }), { replace: true });
  return h("input", { type: "search", "aria-label": label, placeholder: label, value: param(name), oninput });
}

/**
 * The same for a choice. `all` names the choice of none of them.
 * @param {string} name
 * @param {string} label
 * @param {string} all
 * @param {string[]} values
 */
export function filterField(name, label, all, values) {
  const options = [...new Set(["", ...values, param(name)])].map((value) =>
    h("option", { key: value, value }, value || all),
  );
  const onchange = (/** @type {Event} */ event) => go(here({ [name]: typed(event), from: "" }));
  return h("select", { "aria-label": label, value: param(name), onchange }, options);
}

/** @param {Page} page */
export function pager({ from, size, total }) {
  if (from === 0 && total <= size) return null;
  const onclick = (/** @type {MouseEvent} */ event) => {
    const list = /** @type {HTMLElement} */ (event.currentTarget).closest("nav")?.previousElementSibling;
    // Only once the address has changed, so that Back returns to the place that is left.
    setTimeout(() => list && list.getBoundingClientRect().top < 0 && list.scrollIntoView());
  };
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    from > 0 && h("a.button", { href: here({ from: Math.max(0, from - size) || "" }), onclick }, "Previous"),
    h(
      "span.faint",
      {},
      `${number(Math.min(from + 1, total))}–${number(Math.min(from + size, total))} of ${number(total)}`,
    ),
    from + size < total && h("a.button", { href: here({ from: from + size }), onclick }, "Next"),
  );
}

/** Does one thing at a time for a group of controls, and keeps what went wrong. */
export class Action {
  isBusy = false;
  /** @type {string | null} */
  error = null;

  /** @param {() => void} draw */
  constructor(draw) {
    this.draw = draw;
  }

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return;
    [this.isBusy, this.error] = [true, null];
    this.draw();
    try {
      await work();
    } catch (error) {
      this.error = error instanceof Error ? error.message : String(error);
    }
    this.isBusy = false;
    this.draw();
  }

  /**
   * @param {string} label
   * @param {() => Promise<unknown>} work
   * @param {Props} props
   */
  button(label, work, props = {}) {
    // The second half of a double click would land on whatever has taken this button's place.
    const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2 && this.run(work);
    return h(
      "button",
      { type: "button", key: label, "aria-disabled": this.isBusy && "true", onclick, ...props },
      label,
    );
  }

  /**
   * A form's handler for being sent.
   * @param {() => Promise<unknown>} work
   */
  onSubmit(work) {
    return (/** @type {Event} */ event) => {
      event.preventDefault();
      this.run(work);
    };
  }
}
