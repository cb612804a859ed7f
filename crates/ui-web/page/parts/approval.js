// The calls that wait for an answer, as cards. The inbox, a run and a chat all show them.

import { address, Live, post } from "../api.js";
import { h, typed } from "../dom.js";
import { counted, short } from "../format.js";
import { Action, block, failure, fields, runLink } from "./basics.js";
import { diff } from "./diff.js";
import { formFields, formValue } from "./form.js";

/** @param {Approval} call */
function keyOf({ run, step, approval }) {
  return `${run} ${step} ${approval}`;
}

/** @param {Approval} call */
function whatWouldRun(call) {
  const args = h("details", {}, h("summary", {}, "Arguments"), fields(call.args));
  if (call.form) return [h("p.question", {}, call.description)];
  if (call.description === null) return [fields(call.args)];
  return [block(call.description), call.diff && diff(call.diff), args];
}

export class Approvals {
  /** What has been typed into each card. @type {Map<string, {reason: string, values: Record<string, string>}>} */
  #typed = new Map();

  /**
   * @param {import("../navigation.js").Context} context
   * @param {() => string | null} run The run whose calls to show: "" for all, and null for none.
   * @param {(run: string) => void} resumed Told of the new run, when an answer has resumed one that had stopped.
   */
  constructor(context, run, resumed = () => {}) {
    this.context = context;
    this.run = run;
    this.resumed = resumed;
    this.action = new Action(context.draw);
    /** @type {Live<Inbox>} */
    this.inbox = new Live(
      context,
      () => (run() === null ? null : address("/approvals", { run: run() })),
      () => 400,
    );
  }

  view() {
    const run = this.run();
    const calls = (this.inbox.data?.approvals ?? []).filter((call) => run === "" || call.run === run);
    const more = calls.length ? (this.inbox.data?.more ?? 0) : 0;
    return h(
      "div.stack.approvals",
      { tabindex: -1 },
      failure(this.action.error),
      more > 0 && h("p.faint", {}, `${counted(more, "more call")} will appear as you answer these.`),
      calls.map((call) => this.#card(call)),
    );
  }

  /**
   * @param {Approval} call
   * @param {object} choice
   */
  async #answer(call, choice) {
    // The card is about to go. Tab then leads to the next one, and a second Enter approves nothing.
    /** @type {HTMLElement | null} */ (this.context.root.querySelector(".approvals"))?.focus({ preventScroll: true });
    const { run } = await post(`/runs/${call.run}/answer`, { step: call.step, approval: call.approval, ...choice });
    this.#typed.delete(keyOf(call));
    if (run !== call.run) this.resumed(run);
  }

  /** @param {Approval} call */
  #card(call) {
    const { action } = this;
    const { form, rule } = call;
    const own = this.#typed.get(keyOf(call)) ?? { reason: "", values: {} };
    this.#typed.set(keyOf(call), own);
    const askers = call.askers.join(" › ");
    const heading = form
      ? [h("code", {}, call.tool), ` asks, for ${askers}`]
      : [`${askers} asks to use `, h("code", {}, call.tool)];
    const yes = form
      ? h(
          "form.stack",
          {
            onsubmit: action.onSubmit(() =>
              this.#answer(call, { choice: "fill", values: formValue(form, own.values) }),
            ),
          },
          formFields(form, own.values, () => {}),
          h("div", {}, h("button.primary", { type: "submit" }, "Answer")),
        )
      : h(
          "div.row",
          {},
          action.button("Approve", () => this.#answer(call, { choice: "approve" }), { class: "primary" }),
          rule !== null && action.button("Approve always", () => this.#answer(call, { choice: "always" })),
        );
    const oninput = (/** @type {Event} */ event) => {
      own.reason = typed(event);
    };
    const no = h(
      "form.row.deny",
      { onsubmit: action.onSubmit(() => this.#answer(call, { choice: "deny", reason: own.reason })) },
      h("input", {
        "aria-label": "Reason for denying",
        placeholder: "Reason, for the model (optional)",
        value: own.reason,
        oninput,
      }),
      h("button.danger", { type: "submit" }, "Deny"),
    );
    return h(
      "article.card.approval",
      { key: keyOf(call) },
      h("h2", {}, heading),
      h(
        "p.faint",
        {},
        this.run() === "" && [runLink(call.run, call.prompt || short(call.run)), " · "],
        "in ",
        h("code", {}, call.folder),
      ),
      h("div.stack", {}, whatWouldRun(call)),
      h("div.answers", { class: form && "stack" }, yes, no),
      rule !== null && h("p.faint", {}, "“Always” allows ", h("code", {}, rule), " in this project from now on."),
      !call.isLive &&
        h(
          "p.faint",
          {},
          call.isOnFleet
            ? "A worker goes on with this run once you have answered."
            : "This run has stopped. Your answer resumes it here.",
        ),
    );
  }
}
