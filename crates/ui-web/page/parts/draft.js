// What a person has written for a chat and not sent yet. It outlasts the tab, and all tabs of the chat share it.

import { dropFile } from "./kept-files.js";

/**
 * A message that has been handed to llm-do, whose reply has not come.
 * @typedef {object} Sending
 * @property {string} receipt
 * @property {string | null} token That of the llm-do which can say whether it has arrived.
 * @property {boolean} isSteering
 * @property {string} text
 * @property {Record<string, string>} values
 * @property {string[]} files Their ids.
 */

/**
 * @typedef {object} Contents
 * @property {string} text
 * @property {Record<string, string>} values A form's fields.
 * @property {import("./kept-files.js").DraftFile[]} files
 * @property {Sending | null} sending
 * @property {{run: string, text: string}[]} steered Sent to a run, and not yet seen in its log.
 * @property {Record<string, string>} returned The unread messages that have been put back into `text`, by id.
 */

/** @returns {Contents} */
function blank() {
  return { text: "", values: {}, files: [], sending: null, steered: [], returned: {} };
}

/**
 * @param {string} key
 * @returns {Contents}
 */
function load(key) {
  return { ...blank(), ...JSON.parse(localStorage.getItem(key) ?? "{}") };
}

export class Draft {
  #key;
  /** False while the browser refuses to store it, so that only this tab has it. */
  #isStored = true;

  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} name
   */
  constructor({ signal, draw }, name) {
    this.#key = `draft ${name}`;
    this.now = load(this.#key);
    const onStorage = (/** @type {StorageEvent} */ event) => {
      if (event.key !== this.#key || !this.#isStored) return;
      this.now = load(this.#key);
      draw();
    };
    addEventListener("storage", onStorage, { signal });
    addEventListener("beforeunload", (event) => this.isKept || event.preventDefault(), { signal });
  }

  /** Whether all of it would outlast a reload. */
  get isKept() {
    return this.#isStored && this.now.files.every((file) => file.isKept);
  }

  /**
   * Edits it as it is stored, since another tab may have changed it. Returns whether anything has changed.
   * @param {(contents: Contents) => void} edit
   */
  change(edit) {
    if (this.#isStored) this.now = load(this.#key);
    const before = JSON.stringify(this.now);
    edit(this.now);
    const after = JSON.stringify(this.now);
    if (after === before) return false;
    try {
      if (after === JSON.stringify(blank())) localStorage.removeItem(this.#key);
      else localStorage.setItem(this.#key, after);
      this.#isStored = true;
    } catch {
      this.#isStored = false;
    }
    return true;
  }

  /**
   * Keeps it under `name` from now on, together with what is kept there or under `earlier`.
   * @param {string} name
   * @param {string[]} earlier
   */
  moveTo(name, earlier = []) {
    const key = `draft ${name}`;
    if (key === this.#key && earlier.every((name) => !localStorage.getItem(`draft ${name}`))) return false;
    const others = [...new Set([...earlier.map((name) => `draft ${name}`), this.#key])].filter((own) => own !== key);
    const parts = others.map((own) => (own === this.#key && !this.#isStored ? this.now : load(own)));
    for (const own of others) localStorage.removeItem(own);
    if (key !== this.#key) [this.#key, this.#isStored] = [key, true];
    this.change((whole) => {
      for (const part of parts) {
        if (!whole.text.includes(part.text)) whole.text = [whole.text, part.text].filter(Boolean).join("\n");
        whole.files.push(...part.files.filter(({ id }) => !whole.files.some((file) => file.id === id)));
        whole.steered.push(...part.steered);
        whole.sending ??= part.sending;
        Object.assign(whole.values, part.values);
        Object.assign(whole.returned, part.returned);
      }
    });
    return true;
  }

  /** @param {string[]} ids */
  removeFiles(ids) {
    this.change((draft) => {
      draft.files = draft.files.filter(({ id }) => !ids.includes(id));
    });
    for (const id of ids) dropFile(id);
  }

  /**
   * Ends the sending of a message. If a run has taken it, it leaves the draft, and what was written meanwhile stays.
   * @param {Sending} sent
   * @param {string | null} run
   */
  settle(sent, run) {
    const isOwn = this.change((draft) => {
      if (draft.sending?.receipt !== sent.receipt) return;
      draft.sending = null;
      if (run === null) return;
      draft.text = draft.text.replace(sent.text, "");
      for (const [name, text] of Object.entries(sent.values))
        if (draft.values[name] === text) delete draft.values[name];
      if (sent.isSteering) draft.steered.push({ run, text: sent.text });
    });
    if (isOwn && run !== null) this.removeFiles(sent.files);
  }

  /**
   * Puts the steering messages that a stopped turn has not sent to the model back into the text, once. A resume sends
   * them after all, so that takes them out again. Returns whether anything has changed.
   * @param {Chat} chat
   */
  returnUnread({ turns, unread, isRunning }) {
    const idle = unread.filter(({ isDropped }) => isDropped || !isRunning);
    return this.change((draft) => {
      for (const [id, text] of Object.entries(draft.returned)) {
        if (idle.some((message) => message.id === id)) continue;
        // Another tab may have returned it, having seen the turn's end before this one.
        if (isRunning && id.startsWith(`${turns.at(-1)?.run.id} `)) continue;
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
    });
  }
}
