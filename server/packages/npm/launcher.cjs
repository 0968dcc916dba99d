#!/usr/bin/env node
// Runs the binary of this platform's package as if it had been started directly.
"use strict";

const { spawn } = require("node:child_process");
const { accessSync, constants, readFileSync } = require("node:fs");
const path = require("node:path");

const FROM_SOURCE = "Build it with `cargo install --locked --path server` in testmend's repository.";
const isWindows = process.platform === "win32";

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`testmend: ${message}`);
  process.exit(2);
}

/** @returns {string} */
function findBinary() {
  const platform = `${process.platform}-${process.arch}`;
  const name = `@testmend/${platform}`;
  /** @type {unknown} */
  const manifest = JSON.parse(readFileSync(path.join(__dirname, "package.json"), "utf8"));
  if (!(name in /** @type {{ optionalDependencies: object }} */ (manifest).optionalDependencies)) {
    fail(`there is no binary for ${platform}. ${FROM_SOURCE}`);
  }
  try {
    return require.resolve(`${name}/testmend${isWindows ? ".exe" : ""}`);
  } catch {
    const glibc = process.platform === "linux" ? " It needs glibc; with musl, build testmend with cargo." : "";
    return fail(`${name}, which holds the binary, is missing. Install it too, and do not use --omit=optional.${glibc}`);
  }
}

/**
 * @param {string} binary
 * @param {unknown} error
 * @returns {never}
 */
function cannotRun(binary, error) {
  return fail(`${binary} does not run (${String(error)}). Install the package again. Or: ${FROM_SOURCE}`);
}

/**
 * The console sends Ctrl-C to the child too, and Node's job object ends the child with this process.
 * @param {string} binary
 * @param {string[]} args
 */
function runOnWindows(binary, args) {
  for (const signal of ["SIGINT", "SIGBREAK"]) {
    process.on(signal, () => undefined);
  }
  spawn(binary, args, { stdio: "inherit" })
    .on("error", (error) => cannotRun(binary, error))
    .on("exit", (status) => process.exit(status ?? 1));
}

/**
 * A second signal ends testmend without its clean-up. In a session of its own it gets each one once, from here, even
 * when a terminal signals the whole group.
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGCONT"])) {
    process.on(signal, () => child.kill(signal));
  }
  process.on("SIGTSTP", () => {
    child.kill("SIGSTOP");
    process.kill(process.pid, "SIGSTOP");
  });
  const child = spawn(binary, args, { stdio: "inherit", detached: true });
  child.on("error", (error) => cannotRun(binary, error));

  // SIGKILL cannot be passed on, but it closes this pipe.
  const script = 'read -r _ || { kill "$0" && kill -CONT "$0"; }';
  const guard = spawn("/bin/sh", ["-c", script, String(child.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  child.on("exit", (status, signal) => {
    guard.stdin.on("error", () => undefined).end("\n");
    process.exitCode = status ?? 1;
    if (signal) {
      process.once("beforeExit", () => process.removeAllListeners(signal).kill(process.pid, signal));
    }
  });
}

const binary = findBinary();
const args = process.argv.slice(2);
// Node 22.15 and later can become the binary.
const { execve } = /** @type {{ execve?: (file: string, argv: string[], env: object) => never }} */ (process);
try {
  accessSync(binary, constants.X_OK);
  if (isWindows) {
    runOnWindows(binary, args);
  } else if (execve) {
    execve(binary, [binary, ...args], process.env);
  } else {
    runAsChild(binary, args);
  }
} catch (error) {
  cannotRun(binary, error);
}
