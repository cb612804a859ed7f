// The contents of the files that wait in drafts. They are too large for the storage that holds the drafts themselves.

const STORE = "files";

/** Those of this tab, for a browser that will not keep them. @type {Map<string, string>} */
const atHand = new Map();

/**
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<T>} work
 * @returns {Promise<T>}
 */
function transact(mode, work) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("llm-do");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction(STORE, mode);
      const request = work(transaction.objectStore(STORE));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

/** A file of a draft. One that is not kept lasts only as long as its tab. @typedef {{id: string, name: string, size: number, isKept: boolean}} DraftFile */

/**
 * @param {File} file
 * @returns {Promise<DraftFile>}
 */
export async function keepFile(file) {
  /** @type {string} */
  const base64 = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  const id = crypto.randomUUID();
  const isKept = await transact("readwrite", (store) => store.put(base64, id)).then(Boolean, () => false);
  if (!isKept) atHand.set(id, base64);
  return { id, name: file.name, size: file.size, isKept };
}

/**
 * The file as it is sent.
 * @param {DraftFile} file
 */
export async function fetchFile({ id, name }) {
  const base64 = atHand.get(id) ?? (await transact("readonly", (store) => store.get(id)).catch(() => {}));
  if (typeof base64 !== "string") throw new Error(`The browser has not kept ${name}. Remove it, and attach it again.`);
  return { name, base64 };
}

/** @param {string} id */
export function dropFile(id) {
  atHand.delete(id);
  // What cannot be deleted only takes room.
  transact("readwrite", (store) => store.delete(id)).catch(() => {});
}
