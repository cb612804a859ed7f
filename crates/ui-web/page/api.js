// Asks llm-do. Each reply is the whole of what a view shows, so a reply that is missed or repeated does no harm.

import { parseExactly } from "./json.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** Fires `change` when `connection` changes, and `acted` when this page has changed something. */
export const news = new EventTarget();

/** @type {"fine" | "lost" | "refused"} */
export let connection = "fine";

/** Takes the token out of the address, where it would be copied and bookmarked. */
export function keepToken() {
  const address = new URL(location.href);
  const token = address.searchParams.get("token");
  if (!token) return;
  localStorage.setItem("token", token);
  address.searchParams.delete("token");
  history.replaceState(history.state, "", address);
}

/**
 * @param {string} path
 * @param {Query} query Empty values are left out.
 */
export function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @param {typeof connection} now */
function report(now) {
  if (connection === now) return;
  connection = now;
  news.dispatchEvent(new Event("change"));
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const headers = { "x-llm-do-token": localStorage.getItem("token") ?? "", "content-type": "application/json" };
  try {
    const response = await fetch(`/api${path}`, { ...options, headers });
    const text = await response.text();
    report([401, 403].includes(response.status) ? "refused" : "fine");
    const isJson = response.headers.get("content-type") === "application/json";
    return { text, error: response.ok ? null : isJson ? String(JSON.parse(text).error) : text || response.statusText };
  } catch {
    report("lost");
    return { text: "", error: "llm-do cannot be reached." };
  }
}

/**
 * Asks once.
 * @param {string} path
 * @returns {Promise<any>}
 */
export async function get(path) {
  const { text, error } = await request(path, {});
  if (error) throw new Error(error);
  return JSON.parse(text);
}

/**
 * Has llm-do do something.
 * @param {string} path
 * @param {object} body
 * @returns {Promise<{run: string, report?: string, isQueued?: boolean}>}
 */
export async function post(path, body = {}) {
  const { text, error } = await request(path, { method: "POST", body: JSON.stringify(body) });
  news.dispatchEvent(new Event("acted"));
  if (error) throw new Error(error);
  return JSON.parse(text);
}

const USUAL_PAUSE = 700;
const PAUSE_OUT_OF_SIGHT = 2000;
const GIVE_UP_AFTER = 30_000;

/**
 * Something that is asked for again and again, until its view is left.
 * @template T
 */
export class Live {
  /** @type {T | null} */
  data = null;
  /** @type {string | null} */
  error = null;
  #text = "";
  #isStale = false;
  #wake = () => {};

  /**
   * @param {{signal: AbortSignal, draw: () => void}} context `draw` is called when the reply has changed.
   * @param {() => string | null} path Null while there is nothing to ask for.
   * @param {(data: T) => number | undefined} pause How long to wait after this reply.
   */
  constructor({ signal, draw }, path, pause = () => USUAL_PAUSE) {
    news.addEventListener("acted", () => this.refresh(), { signal });
    document.addEventListener("visibilitychange", () => this.refresh(), { signal });
    queueMicrotask(async () => {
      while (!signal.aborted) {
        const began = performance.now();
        this.#isStale = false;
        const hasChanged = await this.#ask(path());
        if (signal.aborted) return;
        if (hasChanged) draw();
        const wanted = (connection === "fine" && this.data ? pause(this.data) : undefined) ?? USUAL_PAUSE;
        // What is costly to work out is asked for less often, so that watching leaves the machine to the runs.
        const fair = wanted && Math.max(wanted, Math.min(3 * (performance.now() - began), 5000));
        if (!this.#isStale) await this.#sleep(document.hidden ? Math.max(fair, PAUSE_OUT_OF_SIGHT) : fair);
      }
    });
  }

  /** Asks again now. */
  refresh() {
    this.#isStale = true;
    this.#wake();
  }

  /** @param {string | null} path */
  async #ask(path) {
    if (path === null) return false;
    const { text, error } = await request(path, { signal: AbortSignal.timeout(GIVE_UP_AFTER) });
    // The bar at the top tells of this, and what was last known stays on the screen.
    if (connection !== "fine" || text === this.#text) return false;
    [this.#text, this.error] = [text, error];
    if (!error) this.data = parseExactly(text);
    return true;
  }

  /** @param {number} time */
  #sleep(time) {
    return new Promise((resolve) => {
      this.#wake = () => resolve(null);
      setTimeout(resolve, time);
    });
  }
}
