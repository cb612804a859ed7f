// Resumes a run that has stopped, with a higher limit if it has stopped at one.

import { post } from "../api.js";
import { h, typed } from "../dom.js";

export class Resumer {
  /** The limit that has been typed, by run. @type {Map<string, string>} */
  #typed = new Map();

  /**
   * @param {import("./basics.js").Action} action
   * @param {(run: string) => void} resumed Told of the new run.
   */
  constructor(action, resumed) {
    this.action = action;
    this.resumed = resumed;
  }

  /**
   * @param {string} run
   * @param {Resume} how
   */
  async resume(run, { limit }) {
    const value = limit && Number(this.#typed.get(run) ?? limit.suggested);
    if (limit && !Number.isFinite(value))
      throw new Error(`The new limit must be a number, such as ${limit.suggested}.`);
    this.resumed((await post(`/runs/${run}/resume`, { limit: value })).run);
  }

  /**
   * @param {string} run
   * @param {Resume} how
   * @param {import("../dom.js").Props} props The button's.
   */
  view(run, how, props = {}) {
    const resume = () => this.resume(run, how);
    const field =
      how.limit &&
      h(
        "label.row.limit",
        { key: "limit" },
        how.limit.label,
        h("input", {
          inputmode: "decimal",
          value: this.#typed.get(run) ?? String(how.limit.suggested),
          oninput: (/** @type {Event} */ event) => this.#typed.set(run, typed(event)),
          onkeydown: (/** @type {KeyboardEvent} */ event) => {
            if (event.key === "Enter") this.action.onSubmit(resume)(event);
          },
        }),
      );
    return [field, this.action.button("Resume", resume, props)];
  }
}
