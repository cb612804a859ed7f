// `URL` and `URLSearchParams`. `parse` is in web_url.rs.
(function (parse) {
  'use strict';

  function partsOf(text, base, ...change) {
    const json = parse(String(text), base === undefined ? undefined : String(base), ...change);
    if (json == null) throw new TypeError(`Invalid URL: ${text}`);
    return JSON.parse(json);
  }

  const encode = (text) => encodeURIComponent(text).replaceAll('%20', '+');

  class URLSearchParams {
    #pairs;
    #changed;

    constructor(init = '', changed = () => {}) {
      const pairs =
        typeof init === 'string'
          ? partsOf('x:', undefined, 'search', init).pairs
          : Array.from(Symbol.iterator in init ? init : Object.entries(init));
      this.#pairs = pairs.map(([key, value]) => [String(key), String(value)]);
      this.#changed = changed;
    }

    #replace(pairs) {
      this.#pairs = pairs;
      this.#changed(this.toString());
    }

    get size() { return this.#pairs.length; }
    getAll(name) { return this.#pairs.filter(([key]) => key === name).map(([, value]) => value); }
    get(name) { return this.getAll(name)[0] ?? null; }
    has(name) { return this.get(name) !== null; }
    append(name, value) { this.#replace([...this.#pairs, [String(name), String(value)]]); }
    delete(name) { this.#replace(this.#pairs.filter(([key]) => key !== name)); }
    sort() { this.#replace(this.#pairs.toSorted(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0))); }
    keys() { return this.#pairs.map(([key]) => key).values(); }
    values() { return this.#pairs.map(([, value]) => value).values(); }
    entries() { return this.#pairs.values(); }
    [Symbol.iterator]() { return this.entries(); }
    forEach(visit) { this.#pairs.forEach(([key, value]) => visit(value, key, this)); }
    toString() { return this.#pairs.map((pair) => pair.map(encode).join('=')).join('&'); }

    set(name, value) {
      const first = this.#pairs.findIndex(([key]) => key === name);
      if (first < 0) return this.append(name, value);
      const others = this.#pairs.filter(([key]) => key !== name);
      this.#replace(others.toSpliced(first, 0, [name, String(value)]));
    }
  }

  class URL {
    #parts;

    constructor(text, base) { this.#parts = partsOf(text, base); }
    get origin() { return this.#parts.origin; }
    get searchParams() { return new URLSearchParams(this.#parts.pairs, (text) => (this.search = text)); }
    toString() { return this.href; }
    toJSON() { return this.href; }

    static canParse(text, base) {
      return parse(String(text), base === undefined ? undefined : String(base)) != null;
    }

    static {
      const keys = 'href protocol username password host hostname port pathname search hash';
      for (const key of keys.split(' ')) {
        Object.defineProperty(this.prototype, key, {
          get() { return this.#parts[key]; },
          set(value) { this.#parts = partsOf(this.href, undefined, key, String(value)); },
        });
      }
    }
  }

  Object.assign(globalThis, { URL, URLSearchParams });
});
