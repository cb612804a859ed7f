// What the model was sent, for the request that is open.

import { address, get, Live } from "../api.js";
import { h } from "../dom.js";
import { counted, number, percent } from "../format.js";
import { Action, block, failure, fields } from "./basics.js";

/** @import {Child} from "../dom.js" */

/** A request changes only when its row does, and is asked for again then. */
const PAUSE = 600_000;

/** @param {Sent["news"]} news */
function whatIsNew(news) {
  if (!news) return "This is the first request of its conversation.";
  const messages = news.messages
    ? `${counted(news.messages, "message")}, of about ${counted(news.tokens, "token")}`
    : "no message";
  const changed = news.changed.length ? ` Changed: ${news.changed.join(", ")}.` : "";
  return `New since the request before: ${messages}.${changed}`;
}

/** @param {Sent["shares"]} all */
function shares(all) {
  const whole = all.reduce((sum, [, tokens]) => sum + tokens, 0);
  const share = (/** @type {[string, number]} */ [name, tokens]) =>
    h(
      "div",
      {},
      h("dt.text", {}, name),
      h("dd", {}, h("i", { style: `--length: ${tokens / whole}` })),
      h("dd.number", {}, `${number(tokens)} · ${percent(tokens / whole)}`),
    );
  return h("dl.shares", {}, all.map(share));
}

/**
 * @param {string} heading
 * @param {(Child | Child[])[]} content
 */
function section(heading, ...content) {
  return h("section.stack", { key: heading, "aria-label": heading }, h("h3", {}, heading), ...content);
}

/**
 * @param {SentMessage} message
 * @param {number} place Its place in the conversation, from 0.
 * @param {boolean} marksNew
 */
function messageView({ title, text, reasoning, tokens, isNew }, place, marksNew) {
  return h(
    "details.message",
    { key: place, open: isNew },
    h(
      "summary",
      {},
      `${place + 1}. ${title} · about ${counted(tokens, "token")} `,
      marksNew && isNew && h("span.reuse.new", {}, "new"),
    ),
    reasoning && fields([["reasoning", reasoning]]),
    block(text),
  );
}

export class SentRequest {
  /** The request that is open, and its state. @type {{index: number, state: string} | null} */
  #open = null;
  /** The first message to show, or null for the newest ones. @type {number | null} */
  #from = null;
  /** @type {WireBody | null} */
  #wire = null;

  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} run
   */
  constructor(context, run) {
    this.run = run;
    this.action = new Action(context.draw);
    /** @type {Live<Sent>} */
    this.live = new Live(
      context,
      () => this.#open && address(`/runs/${run}/sent`, { step: this.#open.index, from: this.#from }),
      () => PAUSE,
    );
  }

  /**
   * To be called before each drawing.
   * @param {TreeRow | null} row The row that is open.
   */
  follow(row) {
    const open = row?.kind === "model" ? { index: row.index, state: row.state } : null;
    if (open?.index === this.#open?.index && open?.state === this.#open?.state) return;
    if (open?.index !== this.#open?.index) [this.#from, this.#wire, this.action.error] = [null, null, null];
    this.#open = open;
    this.live.refresh();
  }

  /** @param {TreeRow} row */
  #of(row) {
    return this.live.data?.step === row.index ? this.live.data : null;
  }

  /** @param {TreeRow} row */
  hasReply(row) {
    return Boolean(this.#of(row)?.reply);
  }

  /**
   * @param {string} label
   * @param {number} from
   */
  #pageButton(label, from) {
    const onclick = () => {
      this.#from = from;
      this.live.refresh();
    };
    return h("button", { type: "button", key: label, onclick }, label);
  }

  /** @param {Sent} sent */
  #messages({ messages, news, page: { from, size, total } }) {
    return section(
      "Messages",
      from > 0 && this.#pageButton(`Earlier messages (${number(from)})`, Math.max(0, from - size)),
      messages.map((message, at) => messageView(message, from + at, news !== null)),
      from + size < total && this.#pageButton(`Later messages (${number(total - from - size)})`, from + size),
    );
  }

  /** @param {TreeRow} row */
  #body(row) {
    const fetch = async () => {
      const wire = await get(address(`/runs/${this.run}/wire`, { step: row.index }));
      if (this.#open?.index === row.index) this.#wire = wire;
    };
    if (!this.#wire) return [h("div", {}, this.action.button("Show the body", fetch)), failure(this.action.error)];
    return [
      row.reuse
        ? h("p.faint", {}, "This request was not sent, since its reply was reused. This is the body that it had.")
        : !this.#wire.isExact && h("p.notice.warn", {}, "Another release sent this request, and its body differed."),
      block(this.#wire.text),
    ];
  }

  /** @param {TreeRow} row */
  view(row) {
    if (row.kind !== "model") return null;
    const sent = this.#of(row);
    if (!sent) return failure(this.live.error) ?? h("p.faint", {}, "Reading what the model was sent…");
    const tool = (/** @type {Field} */ [name, text]) =>
      h("details.message", {}, h("summary", {}, h("code", {}, name)), block(text));
    return h(
      "div.stack.sent",
      {},
      h("h2", {}, `What the model was sent, in request ${number(sent.number)}`),
      h("p", {}, whatIsNew(sent.news)),
      sent.missing && h("p.notice.warn", {}, `This is not all of it: ${sent.missing}.`),
      sent.shares.length > 0 && section("Input tokens, estimated by part", shares(sent.shares)),
      sent.instructions && section("Instructions", block(sent.instructions)),
      sent.tools.length > 0 && section("Tools", sent.tools.map(tool)),
      sent.settings.length > 0 && section("Settings", fields(sent.settings)),
      this.#messages(sent),
      sent.reply && section("Reply", block(sent.reply.text)),
      section("On the wire", this.#body(row)),
    );
  }
}
