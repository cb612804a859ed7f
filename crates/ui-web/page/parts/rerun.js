// Reruns a task: all of it, from one step on, or with another result of one call.

import { address, get, post } from "../api.js";
import { h, typed } from "../dom.js";
import { number } from "../format.js";
import { go } from "../navigation.js";
import { Action, failure, runLink } from "./basics.js";

/** @typedef {"whole" | "from" | "result"} Mode */
/** @typedef {"restoreFiles" | "fresh" | "repeatEffects"} Choice */
/** @typedef {{mode: Mode, step: number | null, offer: RerunOffer, text: string} & Record<Choice, boolean>} Draft */

/**
 * What the page of a rerun that was started here cannot read from its run.
 * @type {Map<string, {report?: string, isQueued?: boolean}>}
 */
export const started = new Map();

const MODES = {
  whole: {
    label: "Rerun",
    about: "This answers the same input with the project as it is now, and reuses all that has not changed.",
  },
  from: {
    label: "Rerun from here",
    about: "The models are asked anew from this step on. What came before it is reused, if it has not changed.",
  },
  result: {
    label: "Change this result",
    about: "The rerun goes on as if the call had given this. After it, every new call with effects asks you first.",
  },
};

/** @param {string} line */
function sentence(line) {
  return `${line.charAt(0).toUpperCase()}${line.slice(1)}.`;
}

/**
 * What the rerun `run` has reused.
 * @param {string} run
 * @param {Reuse} reuse
 */
export function reuseReport(run, { of, summary, reasons }) {
  const report = started.get(run)?.report;
  return h(
    "section.card.reused",
    { "aria-label": "Reuse" },
    h(
      "div.heading",
      {},
      h("h2", {}, of ? ["Rerun of ", runLink(of)] : "Rerun"),
      of && h("a.button", { href: `/runs/${run}/against/${of}` }, "Compare the two runs"),
    ),
    h(
      "ul",
      {},
      summary.map((line) => h("li", {}, sentence(line))),
      reasons.map((reason) => h("li", {}, `Not reused: ${reason}.`)),
      report && h("li.prose", {}, `Before it began, the files were put back:\n${report}`),
    ),
  );
}

export class Rerunner {
  /** The rerun that is being chosen. @type {Draft | null} */
  #draft = null;
  /** The row whose button was pressed last, or null for the run's. An error is shown there. @type {number | null} */
  #pressedAt = null;

  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} run
   */
  constructor(context, run) {
    this.context = context;
    this.run = run;
    this.action = new Action(context.draw);
  }

  /**
   * @param {Mode} mode
   * @param {number | null} step
   */
  button(mode, step = null) {
    return this.action.button(MODES[mode].label, async () => {
      [this.#draft, this.#pressedAt] = [null, step];
      /** @type {RerunOffer} */
      const offer = await get(address(`/runs/${this.run}/offer`, { step: mode === "result" ? step : null }));
      const choices = { restoreFiles: offer.files.length > 0, fresh: false, repeatEffects: false };
      this.#draft = { mode, step, offer, text: offer.result ?? "", ...choices };
      this.context.draw();
      /** @type {HTMLElement | null} */ (this.context.root.querySelector(".rerun"))?.focus();
    });
  }

  /**
   * What can be done from a row.
   * @param {TreeRow} row
   */
  controls(row) {
    if (!row.id) return [];
    const change = row.kind !== "model" && this.button("result", row.index);
    return [h("div.row.controls", {}, this.button("from", row.index), change), this.view(row.index)];
  }

  /** @param {Draft} draft */
  async #start({ mode, step, text, restoreFiles, fresh, repeatEffects }) {
    const where = { from: mode === "from" ? step : null, result: mode === "result" ? [step, text] : null };
    const { run, ...rest } = await post(`/runs/${this.run}/rerun`, { ...where, restoreFiles, fresh, repeatEffects });
    started.set(run, rest);
    if (!this.context.signal.aborted) go(`/runs/${run}`);
  }

  /**
   * @param {Draft} draft
   * @param {Choice} name
   * @param {string} label
   * @param {string} about
   */
  #choice(draft, name, label, about) {
    const onchange = () => {
      draft[name] = !draft[name];
    };
    return h(
      "label.choice",
      { key: name },
      h("input", { type: "checkbox", checked: draft[name], onchange }),
      h("span", {}, label, h("span.faint", {}, about)),
    );
  }

  /** @param {Draft} draft */
  #choices(draft) {
    const { files, moreFiles, toolsWithEffects } = draft.offer;
    const tools = toolsWithEffects.join(", ");
    const names = [...files, ...(moreFiles ? [`and ${number(moreFiles)} more`] : [])].join(", ");
    const others = tools && ` A file that ${tools} wrote goes back too, and is not written again.`;
    return [
      files.length > 0 &&
        this.#choice(
          draft,
          "restoreFiles",
          "Put the files back first",
          `The rerun writes its files again, and the earlier task changed ${names}.${others}`,
        ),
      draft.mode !== "from" && this.#choice(draft, "fresh", "Ask every model anew", "No reply is reused."),
      tools !== "" &&
        this.#choice(
          draft,
          "repeatEffects",
          "Repeat effects",
          `A failed call of ${tools} is tried again, and a different one runs under the ordinary rules. A call that succeeded is never made twice.`,
        ),
    ];
  }

  /**
   * The form, if it was opened at this row.
   * @param {number | null} step Null for the run's own button.
   */
  view(step) {
    const draft = this.#draft;
    if (step !== this.#pressedAt) return null;
    if (!draft) return failure(this.action.error);
    const { label, about } = MODES[draft.mode];
    const oninput = (/** @type {Event} */ event) => {
      draft.text = typed(event);
    };
    const cancel = () => {
      [this.#draft, this.action.error] = [null, null];
      this.context.draw();
    };
    const isBusy = this.action.isBusy && "true";
    return h(
      "form.card.rerun",
      { key: "rerun", tabindex: -1, "aria-label": label, onsubmit: this.action.onSubmit(() => this.#start(draft)) },
      h("p", {}, about),
      draft.offer.isUnfinished &&
        draft.mode !== "result" &&
        h("p.notice.warn", {}, "The earlier task is unfinished, and cannot be resumed after this."),
      draft.offer.result === null && h("p.notice.warn", {}, "The recorded result is too long to edit here."),
      draft.mode === "result" &&
        h("textarea", { "aria-label": "Result", spellcheck: "false", value: draft.text, oninput }),
      this.#choices(draft),
      failure(this.action.error),
      h(
        "div.row",
        {},
        h("button.primary", { type: "submit", "aria-disabled": isBusy }, "Start the rerun"),
        h("button", { type: "button", onclick: cancel }, "Cancel"),
      ),
    );
  }
}
