// Builds the nodes that the eval crate's `view/markup.rs` has made, which the HTML report prints too.

import { h } from "../dom.js";

/** A large report is built once, and `patch` then passes over it. @type {WeakMap<object, import("../dom.js").View>} */
const built = new WeakMap();

/**
 * @param {ReportNode} node
 * @returns {import("../dom.js").Child}
 */
export function report(node) {
  if (typeof node === "string") return node;
  const view = built.get(node) ?? h(node.tag, node.props, node.children?.map(report));
  built.set(node, view);
  return view;
}
