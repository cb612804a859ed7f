// Where a person writes a chat's next message. What they have not sent yet outlasts a reload.

import { h, typed } from "../dom.js";
import { plain } from "../format.js";
import { Action, failure } from "./basics.js";
import { formFields, formValue } from "./form.js";

/** @typedef {{name: string, base64: string}} Attachment */

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {Record<string, string>} values A form's fields.
 * @property {{run: string, text: string}[]} steered Sent to a run, and not yet seen in its log.
 * @property {Record<string, string>} returned The unread messages that have been put back into `text`, by id.
 */

const MAX_BYTES = 32 * 1024 * 1024;

/**
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

export class Composer {
  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} name Names the draft.
   */
  constructor(context, name) {
    this.context = context;
    this.name = `draft ${name}`;
    this.action = new Action(context.draw);
    /** @type {Draft} */
    this.draft = {
      text: "",
      values: {},
      steered: [],
      returned: {},
      ...JSON.parse(sessionStorage.getItem(this.name) ?? "{}"),
    };
    /** @type {Attachment[]} */
    this.files = JSON.parse(sessionStorage.getItem(`${this.name} files`) ?? "[]");
  }

  /**
   * Moves the draft to another name. An empty one gives way to what is kept there.
   * @param {string} name
   */
  rename(name) {
    const kept = new Composer(this.context, name);
    if (kept.name === this.name) return;
    for (const ending of ["", " files"]) sessionStorage.removeItem(this.name + ending);
    this.name = kept.name;
    if (!this.draft.text && !Object.keys(this.draft.values).length) {
      this.draft = { ...kept.draft, steered: [...this.draft.steered, ...kept.draft.steered] };
    }
    this.#save();
    this.#setFiles(this.files.length ? this.files : kept.files);
  }

  /**
   * Puts the steering messages that a stopped turn has not sent to the model back into the box, once. A resume sends
   * them after all, so that takes them out again.
   * @param {Chat} chat
   */
  returnUnread({ turns, unread, isRunning }) {
    const { draft } = this;
    const before = JSON.stringify(draft);
    const idle = unread.filter(({ isDropped }) => isDropped || !isRunning);
    for (const [id, text] of Object.entries(draft.returned)) {
      if (idle.some((message) => message.id === id)) continue;
      draft.text = `\n${draft.text}\n`.replace(`\n${text}\n`, "\n").slice(1, -1);
      delete draft.returned[id];
    }
    /** @type {string[]} */
    const texts = [];
    for (const { id, text, isDropped } of idle) {
      if (isDropped || id in draft.returned) continue;
      draft.returned[id] = text;
      texts.push(text);
    }
    // A run logs its messages only once its agent has begun, so one that ends sooner has no trace of them.
    draft.steered = draft.steered.filter(({ run, text }) => {
      const turn = turns.find((turn) => turn.run.id === run);
      if (!turn || turn.isSteered) return false;
      const hasEnded = turn !== turns.at(-1) || !isRunning;
      if (hasEnded) texts.push(text);
      return !hasEnded;
    });
    if (texts.length) draft.text = [...texts, draft.text].filter(Boolean).join("\n");
    if (JSON.stringify(draft) === before) return;
    this.#save();
    this.context.draw();
  }

  #save() {
    sessionStorage.setItem(this.name, JSON.stringify(this.draft));
  }

  /** @param {Attachment[]} files */
  #setFiles(files) {
    this.files = files;
    try {
      sessionStorage.setItem(`${this.name} files`, JSON.stringify(files));
    } catch {
      // The browser keeps a few megabytes. Larger files are sent all the same, but a reload forgets them.
      sessionStorage.removeItem(`${this.name} files`);
    }
    this.context.draw();
  }

  /** @param {FileList | null | undefined} list */
  #attach(list) {
    const chosen = [...(list ?? [])];
    this.action.run(async () => {
      const bytes = [...chosen.map((file) => file.size), ...this.files.map((file) => file.base64.length * 0.75)];
      if (bytes.reduce((sum, size) => sum + size, 0) > MAX_BYTES)
        throw new Error("A message's files may come to 32 MiB.");
      this.#setFiles([...this.files, ...(await Promise.all(chosen.map(read)))]);
    });
  }

  /**
   * @param {object} options
   * @param {Schema | null} options.schema The agent's input schema.
   * @param {(input: object, files: Attachment[]) => Promise<() => void>} options.send Returns what to do once the draft is cleared.
   * @param {((text: string) => Promise<{run: string}>) | null} options.steer Set while a turn is under way.
   * @param {import("../dom.js").Child[]} options.buttons
   */
  view({ schema, send, steer, buttons }) {
    const form = steer ? null : schema;
    const submit = async () => {
      const { text, values } = this.draft;
      if (!form && !text.trim() && (steer || !this.files.length)) return;
      let then = () => {};
      if (steer) {
        const { run } = await steer(text);
        this.draft.steered.push({ run, text });
      } else {
        then = await send(form ? formValue(form, values) : { input: text }, this.files);
        this.draft.values = {};
        this.#setFiles([]);
      }
      // The person may have typed on meanwhile.
      if (this.draft.text.startsWith(text)) this.draft.text = this.draft.text.slice(text.length);
      this.#save();
      then();
    };
    const message = h("textarea", {
      "aria-label": "Message",
      placeholder: steer ? "Steer the agent while it works" : "Message",
      rows: 1,
      value: this.draft.text,
      oninput: (/** @type {Event} */ event) => {
        this.draft.text = typed(event);
        this.#save();
      },
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key === "Enter" && !event.shiftKey && !event.isComposing) this.action.onSubmit(submit)(event);
      },
    });
    const chip = (/** @type {Attachment} */ file) => {
      const onclick = () => this.#setFiles(this.files.filter((other) => other !== file));
      return h(
        "button.chip",
        { type: "button", "aria-label": `Remove ${file.name}`, onclick },
        `${plain(file.name)} ✕`,
      );
    };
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
        onsubmit: this.action.onSubmit(submit),
        onpaste: (/** @type {ClipboardEvent} */ event) => takeFiles(event, event.clipboardData),
        ondrop: (/** @type {DragEvent} */ event) => takeFiles(event, event.dataTransfer),
        ondragover: (/** @type {Event} */ event) => event.preventDefault(),
      },
      failure(this.action.error),
      form ? formFields(form, this.draft.values, () => this.#save()) : message,
      h("div.files", {}, this.files.map(chip)),
      steer &&
        this.files.length > 0 &&
        h("small.faint", {}, "Files wait for your next message. Steering sends only the text."),
      h(
        "div.row.spread",
        {},
        h("label.button", {}, "Attach", h("input.unseen", { type: "file", multiple: true, onchange })),
        h("div.row", {}, buttons, h("button.primary", { type: "submit", key: "send" }, steer ? "Steer" : "Send")),
      ),
    );
  }
}
