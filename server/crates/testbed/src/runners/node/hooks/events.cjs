// What the hooks share: the order, and the events. These go to a file, where no output of a test can be taken for one.
const { appendFileSync } = require("node:fs");
const { delimiter, join, normalize, sep } = require("node:path");
const order = require("./order.json");

const shim = join(__dirname, "bin", "node");
// Taken before the preload points it at the shim.
const node = process.execPath;
// A runner reports the tests that a pattern leaves out as skipped, which lists them.
const names = order.trial?.lists ? "(?!)" : order.trial?.names;

function emit(event) {
  appendFileSync(join(__dirname, "events"), JSON.stringify(event, shorten) + "\n");
}

function shorten(_key, value) {
  if (typeof value !== "string") return value;
  const text = value.length > 20000 ? `${value.slice(0, 10000)}\n[…]\n${value.slice(-10000)}` : value;
  // Half of a surrogate pair is not valid in the JSON that testmend reads.
  return Buffer.from(text).toString();
}

function vitestTitles(task) {
  const titles = [];
  for (let part = task; part && !("filepath" in part); part = part.suite) {
    // Version 1 puts what lies outside any `describe` into a suite with no name.
    if (part.name !== "" || part === task) titles.unshift(part.name);
  }
  return titles;
}

/** This process is a test runner. From here on, it and its children see nothing of how it was reached. */
function enterRunner() {
  process.execPath = node;
  if (process.platform === "win32") require("./windows.cjs").unhook();
  for (const [name, value] of Object.entries(process.env)) {
    if (value === shim) process.env[name] = node;
  }
  for (const [name, value] of Object.entries(order.restore)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
  const folders = (process.env.PATH ?? "").split(delimiter);
  process.env.PATH = folders.filter((folder) => folder !== join(__dirname, "bin")).join(delimiter);
  emit({ event: "runner" });
}

/** On Windows, Vite spells paths with forward slashes. */
function isWithin(path, outer) {
  return (normalize(path) + sep).startsWith(outer + sep);
}

/** Whether this run is to hold a test file that the project's own command has chosen. */
function isWanted(file) {
  return !order.trial || (order.trial.paths.some((path) => isWithin(file, path)) && !order.trial.skip.includes(normalize(file)));
}

module.exports = { emit, enterRunner, isWanted, isWithin, names, node, order, shim, vitestTitles };
