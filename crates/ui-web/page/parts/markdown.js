// Builds the nodes that `src/markdown.rs` has made. That file decides which elements and links there can be.

import { h } from "../dom.js";

/**
 * @param {MarkdownNode} node
 * @returns {import("../dom.js").Child}
 */
function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, align, children } = node;
  const link = href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : {};
  const scrolls = tag === "pre" || tag === "table";
  return h(tag, { ...link, start, "data-align": align, tabindex: scrolls ? 0 : null }, children.map(build));
}

/** @param {MarkdownNode[]} nodes */
export function markdown(nodes) {
  return h("div.markdown", {}, nodes.map(build));
}
