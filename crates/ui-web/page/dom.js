// Describes elements, and makes the document agree with the description. A string only ever becomes a text
// node or an attribute's value, so nothing that a model wrote is parsed as HTML.

/** @typedef {Record<string, any>} Props */
/** @typedef {{tag: string, props: Props, children: Child[]}} View */
/** @typedef {View | string | number | boolean | null | undefined} Child */

/** What each element was last made to agree with. @type {WeakMap<Node, View>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, as in `p.note`.
 * @param {Props} props Attributes, `on…` handlers, `style`, `value`, and a `key` that names an item of a list.
 * @param {(Child | Child[])[]} children A boolean or null draws nothing, but keeps the places of its siblings.
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children: children.flat() };
}

/**
 * Elements that are still wanted are kept, and with them the focus, the selection and what has been typed.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const keyed = new Map();
  /** @type {ChildNode[]} */
  const unkeyed = [];
  for (const node of parent.childNodes) {
    const key = drawn.get(node)?.props.key;
    if (key === undefined) unkeyed.push(node);
    else keyed.set(key, node);
  }
  let taken = 0;
  const nodes = children.map((child) => {
    const key = typeof child === "object" ? child?.props.key : undefined;
    return update(key === undefined ? unkeyed[taken++] : keyed.get(key), child);
  });
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode | undefined} node
 * @param {Child} child
 * @returns {ChildNode}
 */
function update(node, child) {
  if (child === null || typeof child !== "object") {
    const text = typeof child === "boolean" ? "" : String(child ?? "");
    if (!(node instanceof Text)) return new Text(text);
    if (node.data !== text) node.data = text;
    return node;
  }
  const element =
    node instanceof HTMLElement && node.localName === child.tag ? node : document.createElement(child.tag);
  const old = drawn.get(element);
  if (old === child) return element;
  drawn.set(element, child);
  // First, since the value of a list can only be one of its options.
  patch(element, child.children);
  for (const name of Object.keys({ ...old?.props, ...child.props })) {
    const value = child.props[name];
    if (name === "value" || name === "checked") {
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? "");
    } else if (value !== old?.props[name]) setProp(element, name, value);
  }
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {any} value
 */
function setProp(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
  // The page's policy forbids the attribute, and allows the property.
  else if (name === "style") element.style.cssText = value ?? "";
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/**
 * What has been typed or chosen in the field that an event came from.
 * @param {Event} event
 */
export function typed(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}
