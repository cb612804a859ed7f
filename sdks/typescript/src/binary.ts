import { createRequire } from "node:module";
import { resolve } from "node:path";
import { ProcessError } from "./errors.js";

/** The path of the binary: `LLM_DO_BINARY`, or else the one in the package for this platform. */
export function findBinary(variables: Record<string, string | undefined>): string {
  if (variables.LLM_DO_BINARY) return resolve(variables.LLM_DO_BINARY);
  const own = `llm-do-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${own}/bin/llm-do${process.platform === "win32" ? ".exe" : ""}`);
  } catch (cause) {
    throw new ProcessError(
      `cannot find the package ${own}, which has the binary; install llm-do with its optional dependencies and keep it out of your bundle, or set LLM_DO_BINARY`,
      { cause },
    );
  }
}
