// The commands of a chat, such as /undo. As in a terminal, a line that looks like one never goes to the model.

import { address, get, post } from "../api.js";
import { h } from "../dom.js";
import { go } from "../navigation.js";

const HELP = `/clear  Begins a new chat.
/continue  Finishes a turn that was stopped.
/diff  Shows what the last turn that changed files has changed.
/undo  Takes those changes back. Repeat it to undo earlier turns.
/redo  Takes back the last /undo.`;

export class Commands {
  /** What the last command has to say. */
  report = "";
  /** The turns that /undo has taken back, in that order. @type {string[]} */
  #undone = [];

  /** @param {import("./resume.js").Resumer} resumer */
  constructor(resumer) {
    this.resumer = resumer;
  }

  /**
   * The work of a text, or null if it is no command.
   * @param {string} text
   * @param {Chat | null} chat
   */
  workOf(text, chat) {
    const name = /^\/([a-z]+|[\w-]*__[\w-]*)(?: .*)?$/i.exec(text.trimEnd())?.[1];
    if (!name) return null;
    return async () => {
      this.report = "";
      this.report = await this.#run(name, chat);
    };
  }

  /**
   * @param {string} name
   * @param {Chat | null} chat
   * @returns {Promise<string>}
   */
  async #run(name, chat) {
    if (chat?.isRunning && ["undo", "redo"].includes(name)) throw new Error(`Stop the turn before you ${name}.`);
    switch (name) {
      case "help":
        return HELP;
      case "clear":
        go("/chat");
        return "";
      case "continue":
        if (!chat?.resume) return "There is nothing to continue.";
        await this.resumer.resume(chat.newest, chat.resume);
        return "";
      case "diff": {
        const turn = await this.#changedTurn(chat);
        if (turn) go(`/runs/${turn}?tab=changes`);
        return turn ? "" : "There is nothing to show.";
      }
      case "undo":
      case "redo":
        return this.#restore(name, chat);
      default:
        throw new Error(
          `This page has no command /${name}. /help lists its commands. To send the text, put a space before it.`,
        );
    }
  }

  /**
   * @param {Chat | null} chat
   * @returns {Promise<string | null>}
   */
  async #changedTurn(chat) {
    return chat && (await get(address(`/chats/${chat.newest}/changed`, { skip: this.#undone.join() }))).run;
  }

  /**
   * @param {"undo" | "redo"} verb
   * @param {Chat | null} chat
   */
  async #restore(verb, chat) {
    const redo = verb === "redo";
    // After a reload, only the marks tell what has been undone. Turns are undone from the newest back.
    const marked = chat?.turns.find((turn) => turn.run.isUndone)?.run.id;
    const turn = redo ? (this.#undone.at(-1) ?? marked) : await this.#changedTurn(chat);
    if (!turn) return `There is nothing to ${verb}.`;
    const { report = "" } = await post(`/runs/${turn}/restore`, { redo });
    if (redo) this.#undone.pop();
    else this.#undone.push(turn);
    return report;
  }

  view() {
    return this.report && h("p.notice", { role: "status" }, this.report);
  }
}
