// A chat with one of the project's agents.

import { address, Live, post } from "../api.js";
import { h, typed } from "../dom.js";
import { cost, counted, duration, when } from "../format.js";
import { go, here, param } from "../navigation.js";
import { Approvals } from "../parts/approval.js";
import { badge, block, commands, empty, failure, files, runLink, undoneMark, warnings } from "../parts/basics.js";
import { Commands } from "../parts/commands.js";
import { Composer } from "../parts/composer.js";
import { markdown } from "../parts/markdown.js";
import { Resumer } from "../parts/resume.js";
import { mark } from "../parts/tree.js";
import { recall, remember } from "../place.js";

const LIVE_PAUSE = 80;

/**
 * @param {string} run
 * @param {TurnItem} item
 * @param {Chat} chat
 */
function itemView(run, { index, step, message, reasoning, text }, chat) {
  if (message !== undefined) {
    const unread = chat.unread.find(({ id }) => id === `${run} ${index}`);
    const note = chat.isRunning && !unread?.isDropped ? "Waits for the model's next request" : "Not sent to the model";
    return h("p.said", { key: index, class: unread && "unread" }, message, unread && h("small.faint", {}, note));
  }
  if (step) {
    return h(
      "a.inline-step",
      { key: index, href: `/runs/${run}?step=${index}`, style: `--depth: ${Math.min(step.depth, 8)}` },
      mark(step),
      h("span.text", {}, step.label, step.news && h("span.faint", {}, ` ${step.news}`)),
      step.kind !== "log" && h("span.number", {}, duration(step.duration)),
    );
  }
  return h(
    "div.stack",
    { key: index },
    reasoning && h("details", {}, h("summary", {}, "Reasoning"), block(reasoning)),
    text && markdown(text),
  );
}

/**
 * @param {Turn} turn
 * @param {Chat} chat
 */
function turnView({ run, input, files: sent, hidden, items, answer, error, warnings: notes }, chat) {
  const price = run.usage.cost_usd ? ` · ${cost(run.usage.cost_usd)}` : "";
  return h(
    "article.turn",
    { key: run.id },
    input && h("p.said", {}, input),
    files(sent),
    warnings(notes),
    hidden > 0 && runLink(run.id, counted(hidden, "earlier step")),
    h(
      "div.items",
      {},
      items.map((item) => itemView(run.id, item, chat)),
    ),
    answer && markdown(answer),
    failure(error),
    h(
      "p.row.faint",
      {},
      run.status !== "completed" && badge(run.status),
      undoneMark(run),
      `${duration(run.duration)}${price} · `,
      runLink(run.id, "Open the run"),
    ),
  );
}

/**
 * @param {ChatList} list
 * @param {string | undefined} newest
 */
function sidebar({ chats }, newest) {
  const links = chats.map((chat) =>
    h(
      "a",
      { key: chat.id, href: `/chat/${chat.id}`, "aria-current": chat.id === newest && "page" },
      h("span.text", {}, chat.title || "Untitled"),
      h("small.faint", {}, `${chat.agent} · ${when(chat.startedAt)}`),
    ),
  );
  return h("nav.chats", { "aria-label": "Chats" }, h("a.button", { href: "/chat" }, "New chat"), links);
}

/**
 * @param {import("../navigation.js").Context} context
 * @param {string | undefined} id Any turn of the chat.
 * @returns {import("../navigation.js").Screen}
 */
export function chatScreen(context, id) {
  // `turn` is the newest turn that this tab has seen, so the address still leads to it after llm-do has restarted.
  const known = () => param("turn") || id;
  /** @type {Live<ChatList>} */
  const list = new Live(
    context,
    () => "/chats",
    () => 3000,
  );
  /** @type {Live<Chat>} */
  const live = new Live(
    context,
    () => (id ? address(`/chats/${known()}`, { until: param("until") }) : null),
    (chat) =>
      chat.turns.some((turn) => turn.isLoading) ? 0 : chat.turns.at(-1)?.run.status === "running" ? LIVE_PAUSE : 400,
  );
  const approvals = new Approvals(context, () =>
    live.data?.turns.at(-1)?.run.waitsFor.length ? live.data.newest : null,
  );
  const composer = new Composer(context, known() ?? "new", begun);
  const resumer = new Resumer(composer.action, () => composer.focus());
  const slashCommands = new Commands(resumer);
  /** @type {boolean} */
  let isAtEnd = recall("isAtEnd") ?? true;
  let hasBegun = false;
  /** @type {Chat | null} */
  let returnedFrom = null;
  /** Whether the focus was on an approval or in the composer before the last drawing. */
  let hadFocus = false;
  const onScroll = () => {
    if (!live.data || !list.data) return;
    isAtEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - 40;
    remember("isAtEnd", isAtEnd);
  };
  addEventListener("scroll", onScroll, { signal: context.signal });

  /** @param {string} run */
  function begun(run) {
    composer.draft.moveTo(run);
    if (context.signal.aborted) return;
    isAtEnd = true;
    slashCommands.report = "";
    go(id ? here({ turn: run, until: "" }) : `/chat/${run}`, { replace: true });
  }

  /**
   * @param {Agent} agent
   * @param {Chat | null} chat
   */
  function composerView(agent, chat) {
    const stop = () => post(`/runs/${chat?.newest}/stop`).then(() => composer.focus());
    return composer.view(
      {
        schema: agent.schema,
        send: (message) => post("/chats/turns", { agent: agent.name, follows: known(), ...message }),
        steer: chat?.isRunning ? (message) => post(`/runs/${chat.newest}/steer`, message) : null,
        command: (text) => slashCommands.workOf(text, chat),
      },
      chat?.resume ? resumer.view(chat.newest, chat.resume) : [chat?.isRunning && composer.action.button("Stop", stop)],
    );
  }

  /**
   * @param {Agent[]} agents
   * @param {Agent} agent
   */
  function picker(agents, agent) {
    const onchange = (/** @type {Event} */ event) => go(here({ agent: typed(event) }), { replace: true });
    const options = agents.map(({ name }) => h("option", { value: name }, name));
    return h("label.row", {}, "Agent", h("select", { value: agent.name, onchange }, options));
  }

  function view() {
    const chat = live.data;
    hadFocus = Boolean(document.activeElement?.closest(".approvals, .composer"));
    if (!list.data || (id && !chat)) return [failure(live.error ?? list.error)];
    const { agents } = list.data;
    const agent = chat
      ? agents.find(({ name }) => chat.canChat && name === chat.agent)
      : (agents.find(({ name }) => name === param("agent")) ?? agents[0]);
    if (!agent && !chat) {
      return [
        h("h1", {}, "Chat"),
        empty(
          "There is no agent to talk to",
          "Start this page with a project, or with one agent's file:",
          commands("llm-do ui my-project"),
        ),
      ];
    }
    const conversation = h(
      "div.conversation",
      {},
      h(
        "div.heading",
        {},
        h("h1", {}, chat ? `Chat with ${chat.agent}` : "New chat"),
        !chat && agent && picker(agents, agent),
      ),
      agent && h("p.faint", {}, [agent.description, agent.model].filter(Boolean).join(" · ")),
      failure(live.error),
      chat?.earlier && h("a", { href: here({ until: chat.earlier }) }, "Earlier turns"),
      h(
        "div.turns",
        {},
        chat?.turns.map((turn) => turnView(turn, chat)),
      ),
      param("until") && h("a", { href: here({ until: "" }) }, "Newest turns"),
      slashCommands.view(),
      approvals.view(),
      agent
        ? composerView(agent, chat)
        : h("p.notice", {}, "To continue this chat, start llm-do ui with its project, in its folder."),
    );
    return [h("div.chat", {}, conversation, sidebar(list.data, chat?.newest))];
  }

  /** Whether the drawing has taken away what had the focus. The list of approvals keeps it while a card is left. */
  function hasLostFocus() {
    const focused = document.activeElement;
    return hadFocus && (focused === document.body || Boolean(focused?.matches(".approvals:not(:has(.approval))")));
  }

  /** Returns whether the draft has changed. */
  function returnUnread() {
    const chat = live.data;
    if (!chat || chat.turns.at(-1)?.run.id !== chat.newest || chat.turns.some((turn) => turn.isLoading)) return false;
    // Each reply counts once. By the next drawing, another tab may have sent what this one has returned.
    if (chat === returnedFrom && !composer.draft.now.steered.length) return false;
    returnedFrom = chat;
    return composer.draft.returnUnread(chat);
  }

  function drawn() {
    const isFirst = !hasBegun && context.root.querySelector(".composer") !== null;
    hasBegun ||= isFirst;
    if (isFirst || hasLostFocus()) composer.focus();
    if (isAtEnd && live.data) scrollTo(0, document.documentElement.scrollHeight);
    const newest = live.data?.newest;
    // A reply that was asked for before this tab's last message does not have that turn yet.
    const isCurrent = live.data?.turns.some((turn) => turn.run.id === known());
    if (newest && isCurrent && newest !== known()) history.replaceState(history.state, "", here({ turn: newest }));
    const turns = live.data?.turns ?? [];
    // The list of chats leads to the newest turn, so that is what the draft is kept under. Another process may have
    // added turns since it was written.
    const earlier = turns.map((turn) => turn.run.id).filter((turn) => turn !== newest);
    const hasMoved = newest && isCurrent && composer.draft.moveTo(newest, earlier);
    const hasReturned = isCurrent && returnUnread();
    if (isFirst) composer.recover();
    if (hasMoved || hasReturned) context.draw();
  }
  return { title: () => "Chat", view, drawn, moved: () => live.refresh() };
}
