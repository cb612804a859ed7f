// What the page remembers for each entry of the browser's history, so that Back and a reload return to the same place.

const MAX_ENTRIES = 200;

/** The entry that was used last is at the end. @type {Map<string, Record<string, any>>} */
const entries = new Map(JSON.parse(sessionStorage.getItem("places") ?? "[]"));
addEventListener("pagehide", () => sessionStorage.setItem("places", JSON.stringify([...entries].slice(-MAX_ENTRIES))));

function entry() {
  if (!history.state?.key) history.replaceState({ key: crypto.randomUUID() }, "");
  const { key } = history.state;
  const values = entries.get(key) ?? {};
  entries.delete(key);
  entries.set(key, values);
  return values;
}

/**
 * @param {string} name
 * @param {unknown} value Anything that JSON can hold.
 */
export function remember(name, value) {
  entry()[name] = value;
}

/** @param {string} name */
export function recall(name) {
  return entry()[name];
}

/** Where the window is to be, until the screen is long enough for that. @type {number | null} */
let wanted = null;

/** To be called before the address changes. */
export function leavePlace() {
  if (wanted === null) remember("scroll", scrollY);
}

/**
 * To be called when the address has changed.
 * @param {boolean} isNewScreen
 */
export function enterPlace(isNewScreen) {
  wanted = recall("scroll") ?? (isNewScreen ? 0 : null);
}

/** To be called after each drawing. */
export function returnToPlace() {
  if (wanted === null) return;
  scrollTo(0, wanted);
  if (scrollY >= wanted - 1) wanted = null;
}

// The browser would try this before a screen's data has come, and so end at the top.
history.scrollRestoration = "manual";
addEventListener("scroll", leavePlace);
for (const action of ["wheel", "touchstart", "pointerdown", "keydown"]) {
  addEventListener(
    action,
    () => {
      wanted = null;
    },
    { passive: true },
  );
}
