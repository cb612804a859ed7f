// The replies of the routes in `src/api`. Times are in milliseconds.

interface Usage {
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
}

interface Page {
  from: number;
  size: number;
  total: number;
}

interface Overview {
  waiting: number;
  mayBeMore: boolean;
  only: string | null;
}

interface RunSummary {
  id: string;
  status: string;
  agent: string;
  prompt: string;
  startedAt: number;
  duration: number;
  usage: Usage;
  isUndone: boolean;
  rerunOf: string | null;
  waitsFor: string[];
  resumedAs: string | null;
}

interface RunList {
  runs: RunSummary[];
  hasMore: boolean;
  canShowMore: boolean;
  unreadable: string[];
  canChat: boolean;
}

type MarkdownNode = string | { tag: string; children: MarkdownNode[]; href?: string; start?: number; align?: string };

interface TreeRow {
  index: number;
  depth: number;
  parent: number | null;
  hasChildren: boolean;
  kind: string;
  label: string;
  /** What `llm-do rerun` calls a call or a request. */
  id: string | null;
  reuse: "reused" | "recorded" | "given" | null;
  state: "done" | "failed" | "running" | "waiting" | "unfinished";
  start: number;
  duration: number;
  usage: Usage | null;
  progress: number | null;
  news: string | null;
}

interface Tree {
  from: number;
  rows: TreeRow[];
  total: number;
  /** The place of the open step among all rows. */
  selected: number | null;
  duration: number;
}

interface SentFile {
  name: string;
  image: string | null;
}

type Field = [name: string, value: string];

interface Step {
  row: TreeRow;
  /** The rows that it is under. */
  ancestors: number[];
  details: { heading: string; text: string; fields: Field[] | null }[];
  files: SentFile[];
}

/** A row that has been sought, and its place among all such rows, from 0. */
interface Found {
  step: number | null;
  place: number;
  total: number;
}

/** How a run can be resumed. If it has stopped at a limit, it needs a higher one. */
interface Resume {
  limit: { label: string; suggested: number } | null;
}

/** What a rerun has reused. `of` is null on a page that shows no other run. */
interface Reuse {
  of: string | null;
  summary: string[];
  reasons: string[];
}

/** What there is to choose before a rerun. */
interface RerunOffer {
  files: string[];
  moreFiles: number;
  toolsWithEffects: string[];
  isUnfinished: boolean;
  /** The recorded result of the step that was named. Null if it is too long. */
  result: string | null;
}

interface SentMessage {
  title: string;
  text: string;
  reasoning: string;
  tokens: number;
  isNew: boolean;
}

/** What a model was sent. */
interface Sent {
  step: number;
  number: number;
  /** What is not on record. */
  missing: string | null;
  /** What is new since the request before, if there was one. */
  news: { messages: number; tokens: number; changed: string[] } | null;
  shares: [name: string, tokens: number][];
  instructions: string;
  tools: Field[];
  settings: Field[];
  messages: SentMessage[];
  page: Page;
  reply: SentMessage | null;
}

interface WireBody {
  text: string;
  isExact: boolean;
}

interface RunView {
  run: RunSummary;
  folder: string;
  continues: string | null;
  /** The run together with those that it resumes. */
  task: { runs: number; startedAt: number; usage: Usage };
  isRunning: boolean;
  isLoading: boolean;
  resume: Resume | null;
  canRerun: boolean;
  reuse: Reuse | null;
  canChat: boolean;
  statusLine: string | null;
  contextLeft: number | null;
  isCompacting: boolean;
  compactions: number;
  background: [command: string, lastLine: string][];
  warnings: string[];
  error: string | null;
  answer: MarkdownNode[] | null;
  /** How many rows have failed. */
  failed: number;
  tally: string[][];
  tree: Tree;
  step: Step | null;
}

type DiffLine = [sign: string, before: number | null, after: number | null, text: string];

interface ComparedStep {
  run: string;
  id: string | null;
  label: string;
  /** Its row on its run's page. */
  step: number | null;
}

interface Difference {
  sameBefore: number;
  path: string[];
  before: ComparedStep | null;
  after: ComparedStep | null;
  parts: { heading: string; diff: DiffLine[]; isCut: boolean }[];
  stepsUnder: number;
}

interface TwoRuns {
  before: { run: RunSummary; usage: Usage };
  after: { run: RunSummary; usage: Usage };
  isUnderWay: boolean;
  differences: Difference[];
  sameAfter: number;
  page: Page;
}

interface Changes {
  files: { path: string; note: string; added: number; removed: number; diff: DiffLine[]; more: number }[];
  page: Page;
  caveats: string[];
}

/** The part of JSON Schema that a form is made from. */
interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  const?: unknown;
  $ref?: string;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  minLength?: number;
  maxLength?: number;
  properties?: Record<string, Schema>;
  required?: string[];
}

interface Approval {
  run: string;
  step: string;
  approval: string | null;
  prompt: string;
  folder: string;
  isLive: boolean;
  askers: string[];
  tool: string;
  description: string | null;
  /** The code, if the call runs a script. */
  script: string | null;
  /** What code asks a person with `approve(reason)`. */
  question: string | null;
  subject: string;
  hookReason: string | null;
  rerunReason: string | null;
  args: Field[];
  diff: DiffLine[] | null;
  rule: string | null;
  form: Schema | null;
}

interface Inbox {
  approvals: Approval[];
  more: number;
}

interface Agent {
  name: string;
  description: string;
  model: string;
  schema: Schema | null;
}

interface ChatList {
  agents: Agent[];
  chats: { id: string; agent: string; title: string; startedAt: number }[];
}

interface TurnItem {
  index: number;
  reasoning?: string;
  text?: MarkdownNode[] | null;
  message?: string;
  step?: TreeRow;
}

interface Turn {
  run: RunSummary;
  input: string | null;
  files: SentFile[];
  hidden: number;
  isSteered: boolean;
  items: TurnItem[];
  answer: MarkdownNode[] | null;
  error: string | null;
  warnings: string[];
  isLoading: boolean;
}

/** A steering message that the model has not been sent. */
interface Unread {
  /** Its run and its item's index, with a space between them. */
  id: string;
  text: string;
  /** A new input has taken its place. Until then, a resume sends it. */
  isDropped: boolean;
}

interface Chat {
  newest: string;
  agent: string;
  isRunning: boolean;
  resume: Resume | null;
  canChat: boolean;
  turns: Turn[];
  unread: Unread[];
  earlier: string | null;
}

interface Rate {
  model: string;
  rate: number | null;
  interval: [number, number] | null;
  /** The rate as text, what it rests on, and the two in a few words. */
  percent: string;
  evidence: string;
  outcome: string;
}

type ReportNode = string | { tag: string; props?: Record<string, string>; children?: ReportNode[] };

/** A batch or an eval. */
interface Job {
  id: string;
  title: string;
  about: string;
  status: string;
  startedAt: number;
  total: number;
  ended: number;
  counts: Record<string, number>;
  usage: Usage;
  /** Why it has its status, and what to do next. */
  advice: string | null;
  /** How many rows have a warning. */
  warned: number;
  rates: Rate[] | null;
  /** When the report of a finished eval was written. */
  reportAt: number | null;
}

interface JobRow {
  number: number;
  status: string;
  name: string;
  detail: string;
  result: string;
  warnings: string[];
  run: string | null;
  duration: number;
  cost: number | null;
}

interface JobTable {
  job: Job;
  /** The commonest, each with its number of rows. */
  warnings: [string, number][];
  rows: JobRow[];
  page: Page;
}

interface CaseSide {
  status: string;
  passed: number;
  decided: number;
  result: string | null;
  run: string | null;
}

interface Comparison {
  before: Job;
  after: Job;
  model: number;
  conclusions: ReportNode;
  cases: { change: string; name: string; detail: string; before: CaseSide | null; after: CaseSide | null }[];
  page: Page;
}
