// The address says what is shown. A new path is a new screen, and a new query is the same screen in another state.

import { address } from "./api.js";
import { leavePlace } from "./place.js";

/**
 * What a screen is given. `signal` fires when it is left, and `draw` draws it again.
 * @typedef {{signal: AbortSignal, draw: () => void, root: HTMLElement}} Context
 */

/**
 * What a screen returns. `moved` is called when the query has changed, and `drawn` after each drawing.
 * @typedef {{view: () => import("./dom.js").Child[], title: () => string, moved?: () => void, drawn?: () => void}} Screen
 */

/**
 * @param {string} to
 * @param {{replace?: boolean}} options With `replace`, Back does not stop at the address that is left.
 */
export function go(to, { replace = false } = {}) {
  if (to === location.pathname + location.search) return;
  leavePlace();
  const isSameScreen = to.split("?")[0] === location.pathname;
  if (replace) history.replaceState(isSameScreen ? history.state : null, "", to);
  else history.pushState(null, "", to);
  dispatchEvent(new Event("popstate"));
}

/** @param {string} name */
export function param(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/**
 * The current address, with these changes to its query.
 * @param {import("./api.js").Query} changes
 */
export function here(changes) {
  return address(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
}

/**
 * Back does not stop at the address that a link with `data-replace` leaves.
 * @param {MouseEvent} event
 */
export function followLink(event) {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const wantsOtherWindow = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || link?.target;
  if (!link || wantsOtherWindow || link.origin !== location.origin || event.defaultPrevented) return;
  event.preventDefault();
  go(link.pathname + link.search, { replace: "replace" in link.dataset });
}
