// The files that a run changed, which are a tab of its screen.

import { address, Live, post } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { param } from "../navigation.js";
import { Action, empty, failure, pager } from "../parts/basics.js";
import { diff } from "../parts/diff.js";

/** @param {Changes["files"][number]} file */
function fileView({ path, note, added, removed, diff: lines, more }) {
  const counts = [h("span.added", {}, `+${added}`), " ", h("span.removed", {}, `−${removed}`)];
  return h(
    "details.card.flush.file",
    { key: path, open: true },
    h("summary", {}, h("code", {}, path), h("span.faint", {}, ` ${note} `), counts),
    lines.length > 0 && diff(lines),
    more > 0 && h("p.notice", {}, `${counted(more, "more line")}. llm-do runs diff prints them all.`),
  );
}

export class RunChanges {
  #report = "";

  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} run
   * @param {() => boolean} isRunning
   */
  constructor(context, run, isRunning) {
    this.run = run;
    this.isRunning = isRunning;
    this.action = new Action(context.draw);
    /** @type {Live<Changes>} */
    this.live = new Live(
      context,
      () => address(`/runs/${run}/changes`, { from: param("from") }),
      () => (isRunning() ? 1000 : 10_000),
    );
  }

  /** @param {boolean} redo */
  async #restore(redo) {
    this.#report = (await post(`/runs/${this.run}/restore`, { redo })).report ?? "";
  }

  view() {
    const { action, live } = this;
    const changes = live.data;
    const buttons = h(
      "div.row",
      {},
      action.button("Undo", () => this.#restore(false)),
      action.button("Redo", () => this.#restore(true)),
      h("span.faint", {}, "A file that has changed since is left alone."),
    );
    return h(
      "div.stack",
      { key: "changes" },
      failure(action.error ?? live.error),
      Boolean(changes?.page.total) && !this.isRunning() && buttons,
      this.#report && h("p.notice", { role: "status" }, this.#report),
      changes &&
        (changes.page.total ? h("div.stack", {}, changes.files.map(fileView)) : empty("This run has changed no file")),
      changes && pager(changes.page),
      h(
        "div",
        {},
        (changes?.caveats ?? []).map((text) => h("p.faint", {}, text)),
      ),
    );
  }
}
