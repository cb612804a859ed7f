// The calls that wait for an answer, as cards. The inbox, a run and a chat all show them.

import { address, Live, post } from "../api.js";
import { h, typed } from "../dom.js";
import { counted, short } from "../format.js";
import { Action, block, failure, fields, runLink } from "./basics.js";
import { diff } from "./diff.js";
import { errorBesideFields, formFields, formValue } from "./form.js";

/** For how long a card takes no click once it has appeared or moved: longer than it takes to stop a hand. */
const SETTLE_TIME = 800;
/** A call of more lines or characters than this may not fit on the screen together with its buttons. */
const LONG = { lines: 12, characters: 600 };

/** @param {Approval} call */
function keyOf({ run, step, approval }) {
  return `${run} ${step} ${approval}`;
}

/** @param {Approval} call */
function whatWouldRun(call) {
  const args = h("details", {}, h("summary", {}, "Arguments"), fields(call.args));
  if (call.form) return [h("p.question", {}, call.description)];
  // A description has these reasons in it.
  const hook = call.hookReason !== null && h("p.notice.warn.question", {}, `A hook asks: ${call.hookReason}`);
  const rerun =
    call.rerunReason !== null && h("p.notice.warn.question", {}, `Only a person can answer: ${call.rerunReason}`);
  if (call.question !== null && call.description === null) return [h("p.question", {}, call.question), hook, rerun];
  if (call.question !== null) return [h("p.question", {}, call.description)];
  if (call.description === null) return [fields(call.args), hook, rerun];
  if (call.script !== null) return [h("p.question", {}, call.description), block(call.script)];
  return [block(call.description), call.diff && diff(call.diff), args];
}

/** @param {Approval} call */
function isLong({ description, script, args, diff }) {
  const text = script ?? description ?? args.flat().join("\n");
  return text.length > LONG.characters || text.split("\n").length + (diff?.length ?? 0) > LONG.lines;
}

/** @param {Approval} call */
function heading({ askers, form, question, tool }) {
  const who = askers.join(" › ");
  if (form) return [h("code", {}, tool), ` asks, for ${who}`];
  if (question !== null) return [`${who} asks for your approval`];
  return [`${who} asks to use `, h("code", {}, tool)];
}

/** One call, and what the user has done about it. */
class Card {
  reason = "";
  /** @type {Record<string, string>} */
  values = {};
  isAnswered = false;
  /** The call no longer waits. The card stays only to show what has become of an answer. */
  isGone = false;
  /** The timer that runs while it takes no click. @type {ReturnType<typeof setTimeout> | null} */
  #settling = null;

  /**
   * @param {Approval} call
   * @param {() => void} draw
   */
  constructor(call, draw) {
    this.call = call;
    this.draw = draw;
    this.action = new Action(draw);
    this.unsettle();
  }

  /** Its answer has failed, and can no longer be given. */
  get isLeftOver() {
    return this.isGone && this.action.error !== null;
  }

  /** It may now be where another card was, so a click that is on its way was not meant for it. */
  unsettle() {
    clearTimeout(this.#settling ?? undefined);
    this.#settling = setTimeout(() => {
      this.#settling = null;
      this.draw();
    }, SETTLE_TIME);
  }

  /**
   * A button that answers. The keyboard's focus moves with a card, so only a pointer has to wait.
   * @param {string} selector
   * @param {string} label
   * @param {(() => Promise<unknown>) | null} work Null to send the form that it is in.
   */
  button(selector, label, work) {
    const onclick = (/** @type {MouseEvent} */ event) => {
      const isStray = event.detail > 1 || (event.detail === 1 && this.#settling !== null);
      if (isStray || this.isAnswered) event.preventDefault();
      else if (work) this.action.run(work);
    };
    const isOff = this.#settling !== null || this.action.isBusy || this.isAnswered;
    return h(selector, { type: work ? "button" : "submit", "aria-disabled": isOff && "true", onclick }, label);
  }
}

export class Approvals {
  /** In the order in which they are shown. @type {Card[]} */
  #cards = [];

  /**
   * @param {import("../navigation.js").Context} context
   * @param {() => string | null} run The run whose calls to show: "" for all, and null for none.
   * @param {(run: string) => void} resumed Told of the new run, when an answer has resumed one that had stopped.
   */
  constructor(context, run, resumed = () => {}) {
    this.context = context;
    this.run = run;
    this.resumed = resumed;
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
    this.#arrange(calls);
    return h(
      "div.stack.approvals",
      { tabindex: -1 },
      this.#cards.map((card) => this.#card(card)),
      more > 0 && h("p.faint", {}, `${counted(more, "more call")} will appear as you answer these.`),
    );
  }

  /** @param {Approval[]} calls */
  #arrange(calls) {
    const before = this.#cards;
    const known = new Map(before.map((card) => [keyOf(card.call), card]));
    const cards = calls.map((call) =>
      Object.assign(known.get(keyOf(call)) ?? new Card(call, this.context.draw), { call, isGone: false }),
    );
    for (const [place, card] of before.entries()) {
      if (cards.includes(card) || !(card.action.isBusy || card.action.error)) continue;
      card.isGone = true;
      cards.splice(place, 0, card);
    }
    // Even a card above one that has gone moves, if the page is scrolled to its end.
    if (before.some((card, place) => cards[place] !== card)) for (const card of cards) card.unsettle();
    this.#cards = cards;
  }

  /**
   * @param {Card} card
   * @param {object} choice
   */
  async #answer(card, choice) {
    const { call } = card;
    // The card is about to go. Tab then leads to the next one, and a second Enter approves nothing.
    /** @type {HTMLElement | null} */ (this.context.root.querySelector(".approvals"))?.focus({ preventScroll: true });
    try {
      const { run } = await post(`/runs/${call.run}/answer`, { step: call.step, approval: call.approval, ...choice });
      card.isAnswered = true;
      if (run !== call.run) this.resumed(run);
    } catch (error) {
      // The error takes room, which moves the cards below it.
      for (const other of this.#cards) other.unsettle();
      throw error;
    }
  }

  /** @param {Card} card */
  #answers(card) {
    const { action, call } = card;
    const { form } = call;
    if (card.isLeftOver) {
      const dismiss = card.button("button", "Dismiss", async () => {});
      return h("div.answers", {}, h("p", {}, "This call no longer waits."), dismiss);
    }
    const yes = form
      ? h(
          "form.stack",
          {
            onsubmit: action.onSubmit(() =>
              this.#answer(card, { choice: "fill", values: formValue(form, card.values) }),
            ),
          },
          formFields(form, card.values, (name, text) => Reflect.set(card.values, name, text), action.error),
          h("div", {}, card.button("button.primary", "Answer", null)),
        )
      : h(
          "div.row",
          {},
          card.button("button.primary", "Approve", () => this.#answer(card, { choice: "approve" })),
          call.rule !== null && card.button("button", "Approve always", () => this.#answer(card, { choice: "always" })),
        );
    const oninput = (/** @type {Event} */ event) => {
      card.reason = typed(event);
    };
    const no = h(
      "form.row.deny",
      { onsubmit: action.onSubmit(() => this.#answer(card, { choice: "deny", reason: card.reason })) },
      h("input", {
        "aria-label": "Reason for denying",
        placeholder: call.question === null ? "Reason, for the model (optional)" : "Reason (optional)",
        value: card.reason,
        oninput,
      }),
      card.button("button.danger", "Deny", null),
    );
    return h("div.answers", { class: form && "stack" }, yes, no);
  }

  /** @param {Card} card */
  #card(card) {
    const { call } = card;
    const { form, rule } = call;
    return h(
      "article.card.approval",
      { key: keyOf(call) },
      h("h2", {}, heading(call)),
      h(
        "p.faint",
        {},
        this.run() === "" && [runLink(call.run, call.prompt || short(call.run)), " · "],
        "in ",
        h("code", {}, call.folder),
      ),
      h("div.stack", {}, whatWouldRun(call)),
      isLong(call) && h("p.recap", {}, "Your answer is for ", h("code", {}, `${call.tool} ${call.subject}`)),
      failure(errorBesideFields(card.isLeftOver ? null : form, card.action.error)),
      this.#answers(card),
      rule !== null &&
        !card.isLeftOver &&
        h("p.faint", {}, "“Always” allows ", h("code", {}, rule), " in this project from now on."),
      !call.isLive && !card.isLeftOver && h("p.faint", {}, "This run has stopped. Your answer resumes it."),
    );
  }
}
