#!/usr/bin/env node
/** `npx llm-do`. Not every package manager links the commands of a dependency's dependency. */

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { findBinary } from "./binary.js";

const child = spawn(findBinary(process.env), process.argv.slice(2), { stdio: "inherit" });
// The terminal sends Ctrl-C to the command too, which decides what it means.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => child.kill("SIGTERM"));
child.on("exit", (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
