// Node loads this first, in every process of a script. It knows a runner by the code that is loaded,
// so nothing has to be guessed from the script's text.
const { existsSync, readFileSync, realpathSync } = require("node:fs");
const Module = require("node:module");
const { join, sep } = require("node:path");
const { isMainThread } = require("node:worker_threads");

if (isMainThread) prepare();

function prepare() {
  const { enterRunner, order, shim } = require("./events.cjs");
  const hasShim = process.platform !== "win32";
  if (hasShim) process.execArgv.splice(process.execArgv.indexOf(__filename) - 1, 2);
  else require("./windows.cjs").hook();
  // Node's own `--test` and `--watch` were switched off, with no telling whether they are node's or a program's.
  process.argv = process.argv.map((word) => word.replace(/^--no_(test|watch)$/, "--$1"));
  if (process.execArgv.includes("--no_test")) return require("./node_test.cjs").run();

  const program = existsSync(process.argv[1] ?? "") ? withSlashes(realpathSync(process.argv[1])) : "";
  const runner = /\/bin\/[^/]+$|\/vitest\.mjs$/.test(program) && packageOf(program);
  if (["jest", "jest-cli", "mocha", "vitest"].includes(runner)) process.argv.push(...order.arguments);
  if (runner === "vitest") {
    enterRunner();
    return void process.argv.push(...vitestFlags(order.trial));
  }
  // Its counters would hide which line a statement comes from, and slow a trial down.
  if (runner === "nyc" && order.trial) process.argv.splice(2, 0, "--instrument=false");
  if (runner === "mocha") require("./mocha.cjs").stopWatching(program);
  // A wrapper may start the runner without asking PATH. npm does ask, and finds its settings by this path.
  if (/\/np[mx]-cli\.js$/.test(program)) return;
  if (hasShim) process.execPath = shim;
  if (Module.isBuiltin?.("node:test")) require("./node_test.cjs").hook();

  const load = Module.prototype.load;
  Module.prototype.load = function (file) {
    load.call(this, file);
    if (withSlashes(file).endsWith("/jest-config/build/index.js")) require("./jest.cjs").hook(this.exports);
    else if (/\/lib\/mocha\.c?js$/.test(withSlashes(file)) && this.exports.prototype?.loadFiles) require("./mocha.cjs").hook(this.exports);
  };
}

function withSlashes(path) {
  return path.split(sep).join("/");
}

/** By its manifest, since a package may be installed under another name. */
function packageOf(program) {
  const manifest = ["..", "../.."].map((up) => join(program, up, "package.json")).find(existsSync);
  return manifest && JSON.parse(readFileSync(manifest, "utf8").trim()).name;
}

/** Vitest refuses most flags twice, so all else is set by the reporter. */
function vitestFlags(trial) {
  const has = (flag) => process.argv.some((word) => word.startsWith(flag));
  const flags = [`--reporter=${withSlashes(join(__dirname, "vitest.mjs"))}`];
  if (!process.argv.includes("--run")) flags.push("--run");
  if (!trial && !has("--reporter")) flags.push("--reporter=default");
  return !trial || has("--coverage") || has("--no-coverage") ? flags : [...flags, "--coverage.enabled=false"];
}
