// What the `node` on PATH and the package manager's shell do elsewhere. On Windows neither can be a script, so the
// processes that a package manager or a wrapper starts are changed as they start.
const { ChildProcess } = require("node:child_process");
const { basename, join } = require("node:path");

const { spawn } = ChildProcess.prototype;
/** Set below a script with logic of its own. */
const WHOLE_SCRIPTS = "MEND_WHOLE_SCRIPTS";
const steps = join(__dirname, "cmd_steps.cjs");

function hook() {
  ChildProcess.prototype.spawn = function (options) {
    return spawn.call(this, { ...options, ...changes(options) });
  };
}

function unhook() {
  ChildProcess.prototype.spawn = spawn;
  delete process.env[WHOLE_SCRIPTS];
}

function changes({ file, args }) {
  const program = basename(file).toLowerCase().replace(/\.exe$/, "");
  if (program === "node") return { args: args.map((word) => word.replace(/^--(test|watch)$/, "--no_$1")) };
  if (program !== "cmd" || args.at(-2)?.toLowerCase() !== "/c") return {};
  // The shell takes off a pair of outer quotes, which only some callers add.
  const line = [args.at(-1), args.at(-1).replace(/^"(.*)"$/s, "$1")].find(scriptOf);
  if (!line || process.env[WHOLE_SCRIPTS]) return { args: [...args.slice(0, -1), holdBackNode(args.at(-1))] };
  return { file: process.execPath, args: [process.execPath, steps, file, line], windowsVerbatimArguments: false };
}

/** The package manager appends arguments, so a script is known by its start. */
function scriptOf(line) {
  return require("./order.json").scripts.find(({ text }) => `${line} `.startsWith(`${text} `));
}

/** Under `--test` or `--watch`, node would start its runner before the preload could add a reporter. */
function holdBackNode(line) {
  return line.replace(/(?<=\bnode(?:\.exe)?"?\s(?:[^&|]*\s)?)--(test|watch)(?=[\s"&|]|$)/g, "--no_$1");
}

module.exports = { WHOLE_SCRIPTS, holdBackNode, hook, scriptOf, unhook };
