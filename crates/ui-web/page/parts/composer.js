// Where a person writes a chat's next message.

import { post } from "../api.js";
import { h, typed } from "../dom.js";
import { plain } from "../format.js";
import { Action, failure } from "./basics.js";
import { Draft } from "./draft.js";
import { errorBesideFields, formFields, formValue } from "./form.js";
import { fetchFile, keepFile } from "./kept-files.js";

/**
 * What a message can be sent with.
 * @typedef {object} Ways
 * @property {Schema | null} schema The agent's input schema.
 * @property {(message: {input: object, files: object[], receipt: string}) => Promise<{run: string}>} send
 * @property {((message: {text: string, receipt: string}) => Promise<{run: string}>) | null} steer Set during a turn.
 * @property {(text: string) => (() => Promise<void>) | null} command The work of a text that is a command.
 */

const MAX_BYTES = 32 * 1024 * 1024;
const RESTARTED = "llm-do has restarted since this was sent. Look whether the chat has it before you send it again.";

export class Composer {
  /** Ends when all the files that have been chosen are in the draft. */
  #attaching = Promise.resolve();

  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} name Names the draft.
   * @param {(run: string) => void} begun Told of the turn that a message has begun.
   */
  constructor(context, name, begun) {
    this.context = context;
    this.begun = begun;
    this.action = new Action(context.draw);
    this.draft = new Draft(context, name);
  }

  /** Finds out what has become of a message whose reply this page never got, as after a reload. */
  recover() {
    if (!this.draft.now.sending) return;
    this.action.run(async () => {
      if (!(await this.#settle())) throw new Error("Your last message has not arrived, so it is still here.");
    });
  }

  /** Returns whether the message that was being sent has arrived. */
  async #settle() {
    const sent = this.draft.now.sending;
    if (!sent) return false;
    const { run } = await post(`/receipts/${sent.receipt}`);
    this.draft.settle(sent, run);
    if (run && !sent.isSteering) this.begun(run);
    if (!run && sent.token !== localStorage.getItem("token")) throw new Error(RESTARTED);
    return Boolean(run);
  }

  /** @param {Ways} ways */
  async #submit({ schema, send, steer, command }) {
    await this.#attaching;
    if (await this.#settle()) return;
    const form = steer ? null : schema;
    const text = form ? "" : this.draft.now.text;
    const work = command(text);
    if (work) {
      await work();
      this.draft.change((draft) => {
        draft.text = draft.text.replace(text, "");
      });
      return this.focus();
    }
    const [values, files] = [form ? { ...this.draft.now.values } : {}, steer ? [] : this.draft.now.files];
    if (!form && !text.trim() && !files.length) return;
    const input = form ? formValue(form, values) : { input: text };
    const contents = await Promise.all(files.map(fetchFile));
    const [receipt, token] = [crypto.randomUUID(), localStorage.getItem("token")];
    const sending = { receipt, token, isSteering: Boolean(steer), text, values, files: files.map(({ id }) => id) };
    this.draft.change((draft) => {
      draft.sending = sending;
    });
    try {
      const { run } = await (steer ? steer({ text, receipt }) : send({ input, files: contents, receipt }));
      this.draft.settle(sending, run);
      if (!steer) this.begun(run);
    } catch (error) {
      // It may have arrived though its reply was lost. If that cannot be found out now, the next Send does so.
      if (!(await this.#settle().catch(() => false))) throw error;
    }
    this.focus();
  }

  /** Puts the keyboard's focus where the next message is written. */
  focus() {
    const fields = [".composer > textarea", ".composer .form :is(textarea, input, select)"];
    const field = fields.map((selector) => this.context.root.querySelector(selector)).find(Boolean);
    if (field instanceof HTMLElement && !this.context.signal.aborted) field.focus({ preventScroll: true });
  }

  /** @param {FileList | null | undefined} list */
  #attach(list) {
    const chosen = [...(list ?? [])];
    const add = async () => {
      if ([...chosen, ...this.draft.now.files].reduce((sum, file) => sum + file.size, 0) > MAX_BYTES)
        throw new Error("A message's files may come to 32 MiB.");
      const files = await Promise.all(chosen.map(keepFile));
      this.draft.change((draft) => draft.files.push(...files));
    };
    // Not as an action, which would pass over files that are chosen while a message is being sent.
    this.action.error = null;
    this.#attaching = this.#attaching
      .then(add)
      .catch((error) => {
        this.action.error = error.message;
      })
      .then(this.context.draw);
  }

  /** @param {(contents: import("./draft.js").Contents) => void} edit */
  #type(edit) {
    const wasKept = this.draft.isKept;
    this.draft.change(edit);
    if (this.draft.isKept !== wasKept) this.context.draw();
  }

  /**
   * @param {string} placeholder
   * @param {((event: Event) => void) | null} onEnter
   */
  #box(placeholder, onEnter) {
    return h("textarea", {
      key: "message",
      "aria-label": "Message",
      placeholder,
      rows: 1,
      value: this.draft.now.text,
      oninput: (/** @type {Event} */ event) => this.#type((draft) => Object.assign(draft, { text: typed(event) })),
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        // An Enter that is still held down was meant for the button that had the focus before.
        if (event.repeat) event.preventDefault();
        else onEnter?.(event);
      },
    });
  }

  /** Stands under a steering message that an agent with a form can no longer take. */
  #leftOver() {
    const onclick = () => {
      this.#type((draft) => Object.assign(draft, { text: "" }));
      this.context.draw();
    };
    return h(
      "p.row.faint",
      { key: "left over" },
      "The turn has ended, so this text has not been sent. Send takes only the form.",
      h("button", { type: "button", onclick }, "Discard the text"),
    );
  }

  /** @param {import("./kept-files.js").DraftFile} file */
  #chip({ id, name }) {
    const onclick = () => {
      this.draft.removeFiles([id]);
      this.context.draw();
    };
    return h("button.chip", { type: "button", key: id, "aria-label": `Remove ${name}`, onclick }, `${plain(name)} ✕`);
  }

  /**
   * @param {Ways} ways
   * @param {import("../dom.js").Child[]} buttons
   */
  view(ways, buttons) {
    const { schema, steer } = ways;
    const { text, values, files } = this.draft.now;
    const form = steer ? null : schema;
    const onsubmit = this.action.onSubmit(() => this.#submit(ways));
    const fill = (/** @type {string} */ name, /** @type {string} */ text) =>
      this.#type((draft) => Reflect.set(draft.values, name, text));
    const onchange = (/** @type {Event} */ event) => {
      const picker = /** @type {HTMLInputElement} */ (event.target);
      this.#attach(picker.files);
      picker.value = "";
    };
    const takeFiles = (/** @type {Event} */ event, /** @type {DataTransfer | null} */ data) => {
      if (!data?.files.length) return;
      event.preventDefault();
      this.#attach(data.files);
    };
    return h(
      "form.card.composer",
      {
        onsubmit,
        onpaste: (/** @type {ClipboardEvent} */ event) => takeFiles(event, event.clipboardData),
        ondrop: (/** @type {DragEvent} */ event) => takeFiles(event, event.dataTransfer),
        ondragover: (/** @type {Event} */ event) => event.preventDefault(),
      },
      failure(errorBesideFields(form, this.action.error)),
      !this.draft.isKept &&
        h("p.notice.warn", {}, "The browser will not keep all of this draft. Send it before you leave."),
      h(
        "div.files",
        {},
        files.map((file) => this.#chip(file)),
      ),
      steer &&
        files.length > 0 &&
        h("small.faint", {}, "Files wait for your next message. Steering sends only the text."),
      (!form || text !== "") && this.#box(steer ? "Steer the agent while it works" : "Message", form ? null : onsubmit),
      form && text !== "" && this.#leftOver(),
      form && formFields(form, values, fill, this.action.error),
      h(
        "div.row.spread",
        { key: "buttons" },
        h("label.button", {}, "Attach", h("input.unseen", { type: "file", multiple: true, onchange })),
        h("div.row", {}, buttons, h("button.primary", { type: "submit", key: "send" }, steer ? "Steer" : "Send")),
      ),
    );
  }
}
