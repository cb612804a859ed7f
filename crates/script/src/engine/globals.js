// A script's globals. The messages are those of protocol.rs. The script shares this realm and may
// tamper with it, so every limit is enforced by the session, and none here.
(function (sendLine, globalsJson) {
  'use strict';
  const { parse, stringify, rawJSON } = JSON;
  const MAX_ITEMS = 4096;

  // Values on their way in and out.

  // A whole number that a double cannot hold becomes a BigInt, so that a long id stays what it is.
  function exact(_, value, { source }) {
    const isRounded = typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
    return isRounded ? BigInt(source) : value;
  }
  const fromJson = (text) => (/[:,[\s]-?\d{16}/.test(text) ? parse(text, exact) : parse(text));
  // The same holds for the JSON that a script reads and writes by itself.
  JSON.parse = (text, reviver) => (reviver ? parse(text, reviver) : fromJson(text));
  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };

  // JSON.stringify would make `{}` of most of these.
  function plain(_, value) {
    if (typeof value === 'string') return value.toWellFormed();
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof Promise) throw new TypeError('a promise was passed on as a value; await it first');
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    return value instanceof Error ? String(value) : value;
  }
  // A tool would get `null` for a sum that has gone wrong.
  function argument(key, value) {
    if (typeof value === 'number' && !Number.isFinite(value)) throw new TypeError(`the argument \`${key}\` is ${value}`);
    return plain(key, value);
  }
  const toJson = (value) => stringify(value, plain);
  const send = (message, isUrgent = false) => sendLine(toJson(message), isUrgent);

  function show(value) {
    if (typeof value !== 'object' || value === null || value instanceof Error) return String(value);
    try {
      return toJson(value);
    } catch {
      return String(value);
    }
  }
  // A log line is written at once, so that it survives a script that has to be killed.
  const log = (...values) => send({ log: values.map(show).join(' ') }, true);

  // Requests.

  const pending = new Map();
  let lastId = 0;
  let currentPhase;
  let tokens = 0;

  async function ask(request, heading = { phase: currentPhase }) {
    const id = ++lastId;
    // It is made now, since only now is the caller's line on the stack.
    const error = new Error();
    sendLine(stringify({ request: { id, heading, request } }, request.tool ? argument : plain), false);
    const reply = await new Promise((resolve) => pending.set(id, resolve));
    if (reply.error) throw Object.assign(error, reply.error);
    return reply.value;
  }

  function receive(line) {
    const reply = fromJson(line);
    const resolve = pending.get(reply.id);
    pending.delete(reply.id);
    tokens = Math.max(tokens, reply.tokens);
    resolve?.(reply);
  }

  // The script's end.

  const unhandled = new Map();
  let hasReturned = false;

  function fail(error) {
    send({ threw: { message: show(error), stack: String(error?.stack ?? '') } }, true);
  }

  // A promise inside the result is awaited, since an error there would lose all of the script's work.
  async function finish(result) {
    const values = new Map();
    for (;;) {
      const unawaited = [];
      const line = stringify({ returned: result === undefined ? [] : [result] }, (key, value) => {
        if (!(value instanceof Promise)) return plain(key, value);
        return values.has(value) ? plain(key, values.get(value)) : unawaited.push(value);
      });
      hasReturned = unawaited.length === 0;
      if (hasReturned) return sendLine(line, false);
      for (const promise of unawaited) values.set(promise, await promise);
    }
  }

  function run(script) {
    script().then(finish).catch(fail);
  }

  function rejected(promise, reason, isHandled) {
    if (isHandled) unhandled.delete(promise);
    else unhandled.set(promise, reason);
  }

  // Until the script has returned, it may still come to await a promise that has failed.
  function settle() {
    if (!hasReturned) return;
    unhandled.forEach((reason) => send({ warn: `a promise that nothing awaited has failed: ${show(reason)}` }));
    unhandled.clear();
  }

  // No clock and no chance, so that a resumed script takes the same path.

  const refuse = (what) => () => {
    throw new Error(`${what} is not available, since a script must do the same when it is resumed; pass the value in, or get it from a tool`);
  };
  const StillDate = new Proxy(Date, {
    apply: refuse('Date()'),
    construct: (target, args, newTarget) =>
      args.length ? Reflect.construct(target, args, newTarget) : refuse('new Date()')(),
  });
  Date.now = refuse('Date.now()');
  Date.prototype.constructor = globalThis.Date = StillDate;
  Math.random = refuse('Math.random()');
  for (const name of ['performance', 'WeakRef', 'FinalizationRegistry']) delete globalThis[name];

  // The globals of every script.

  const timers = new Set();

  function setTimeout(callback, ms, ...args) {
    const fired = ask({ timer: Math.min(Math.max(Math.ceil(ms) || 0, 0), 2 ** 31) });
    const id = lastId;
    timers.add(id);
    fired.then(() => void (timers.delete(id) && callback(...args))).catch(fail);
    return id;
  }

  function clearTimeout(id) {
    if (timers.delete(id)) send({ clear_timer: id });
  }

  function structuredClone(value) {
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof Date || value instanceof RegExp) return new value.constructor(value);
    if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return value.slice(0);
    if (value instanceof Error) return Object.assign(new Error(value.message), { name: value.name });
    if (value instanceof Map || value instanceof Set) return new value.constructor(structuredClone([...value]));
    if (Array.isArray(value)) return value.map(structuredClone);
    return Object.fromEntries(structuredClone(Object.entries(value)));
  }

  const { script, workflow: flow } = fromJson(globalsJson);
  const callerOf = (name) => (args) => ask({ tool: { name, args: args ?? {} } });
  const known = Object.fromEntries((script?.tools ?? []).map((name) => [name, callerOf(name)]));
  // Any other name is a call too, so that the session can say what is wrong with it.
  const tools = new Proxy(known, {
    get: (target, name) =>
      typeof name !== 'string' || name in target || name === 'then' || name === 'toJSON' ? target[name] : callerOf(name),
  });
  const console = { log, info: log, warn: log, error: log, debug: log, table: log };
  Object.assign(globalThis, { tools, console, setTimeout, clearTimeout, structuredClone });
  const hooks = { run, receive, settle, rejected };

  if (script) {
    globalThis.result = (name) => ask({ result: String(name) });
    return hooks;
  }

  // The globals of a workflow.

  const text = (value) => (value === undefined || value === null || value === '' ? undefined : String(value));

  function agent(prompt, options) {
    const { label, phase, schema, agentType, model, effort, isolation, disallowedTools } = options ?? {};
    const request = {
      prompt: prompt ?? null,
      schema,
      agentType: text(agentType),
      model: text(model),
      effort: text(effort),
      isolation: text(isolation || undefined),
      disallowedTools,
    };
    return ask({ agent: request }, { phase: text(phase) ?? currentPhase, label: text(label) });
  }

  function checkItems(name, items) {
    if (!Array.isArray(items)) throw new TypeError(`${name}() takes a list, and got ${show(items)}`);
    if (items.length > MAX_ITEMS) throw new RangeError(`${name}() takes at most ${MAX_ITEMS} items`);
  }

  function checkFunctions(name, functions) {
    if (!functions.every((one) => typeof one === 'function')) {
      throw new TypeError(`${name}() takes functions, such as () => agent(…), and not promises or values`);
    }
  }

  async function orNull(name, index, work) {
    try {
      return await work();
    } catch (error) {
      send({ warn: `item ${index + 1} of ${name}() is null, since it failed: ${show(error)}` });
      return null;
    }
  }

  async function parallel(functions) {
    checkItems('parallel', functions);
    checkFunctions('parallel', functions);
    return Promise.all(functions.map((one, index) => orNull('parallel', index, one)));
  }

  async function pipeline(items, ...stages) {
    checkItems('pipeline', items);
    checkFunctions('pipeline', stages);
    async function through(item, index) {
      let value = item;
      for (const stage of stages) {
        value = await stage(value, item, index);
        if (value === null) break;
      }
      return value;
    }
    return Promise.all(items.map((item, index) => orNull('pipeline', index, () => through(item, index))));
  }

  async function workflow(name, args) {
    if (typeof name !== 'string' && typeof name?.scriptPath !== 'string') {
      throw new TypeError('workflow() takes a name, or { scriptPath }');
    }
    return ask({ workflow: { name, args: args === undefined ? [] : [args] } });
  }

  Object.assign(globalThis, {
    args: flow.args,
    agent,
    parallel,
    pipeline,
    workflow,
    log,
    phase: (title) => void (currentPhase = text(title)),
    approve: (reason) => ask({ approve: show(reason ?? 'go on with the workflow') }),
    budget: {
      total: flow.max_tokens,
      spent: () => tokens,
      remaining: () => (flow.max_tokens === null ? Infinity : Math.max(flow.max_tokens - tokens, 0)),
    },
  });
  return hooks;
});
