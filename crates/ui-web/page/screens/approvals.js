// The one inbox for all runs.

import { h } from "../dom.js";
import { Approvals } from "../parts/approval.js";
import { empty, failure } from "../parts/basics.js";

/**
 * @param {import("../navigation.js").Context} context
 * @returns {import("../navigation.js").Screen}
 */
export function approvalsScreen(context) {
  const approvals = new Approvals(context, () => "");
  const view = () => [
    h("h1", {}, "Approvals"),
    failure(approvals.inbox.error),
    approvals.view(),
    approvals.inbox.data?.approvals.length === 0 &&
      empty("Nothing waits for you", "When an agent asks to write a file or run a command, its question appears here."),
  ];
  return { title: () => "Approvals", view };
}
