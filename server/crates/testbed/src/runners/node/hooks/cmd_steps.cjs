// Takes the place of `cmd.exe /c SCRIPT`: runs each step of the script in turn, and writes down its status.
const { spawnSync } = require("node:child_process");
const { appendFileSync } = require("node:fs");
const { join } = require("node:path");
const { WHOLE_SCRIPTS, holdBackNode, scriptOf } = require("./windows.cjs");

const [shell, line] = process.argv.slice(2);
const script = scriptOf(line);
if (!script.is_chain) process.env[WHOLE_SCRIPTS] = "1";

// Each step has a shell of its own, so a `cd` or a `set` is said again before the later ones.
const conditions = [];
for (const step of script.steps) {
  const text = step.text + (step === script.steps.at(-1) ? line.slice(script.text.length) : "");
  note(step, "-");
  const status = step.is_left_out ? 0 : run([...conditions, text].join("&&"));
  note(step, status);
  if (step.is_condition && status !== 0) break;
  if (step.is_condition) conditions.push(text);
}

function run(text) {
  const options = { stdio: "inherit", windowsVerbatimArguments: true };
  // The status of a crash is read as a signed number.
  return (spawnSync(shell, ["/d", "/s", "/c", `"${holdBackNode(text)}"`], options).status ?? 1) | 0;
}

function note({ number }, status) {
  appendFileSync(join(__dirname, "events"), `${number} ${status} ${process.cwd()}\n`);
}
