export { type Agent, Client, type ClientOptions, type Project, run, type StartOptions } from "./client.js";
export * from "./errors.js";
export type { Answer, Approver } from "./job.js";
export type * as protocol from "./protocol.js";
export type { Approval, RunEvent, StoredRun, TokenUsage, WaitingCall } from "./protocol.js";
export type { Result, Run } from "./run.js";
export type { JsonSchema, Schema, StandardSchema } from "./schema.js";
export { StoredRuns } from "./stored.js";
export { type CallContext, type Tool, tool } from "./tool.js";
