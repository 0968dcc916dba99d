// Records the lines that each test runs, or the values at one line. It is loaded in the thread that runs the tests,
// and asks V8, so the project needs no package for it.
const { inspect } = require("node:util");
const { emit, order } = require("./events.cjs");
const { ask, onScript, session } = require("./scripts.cjs");

// Past this, tests that pass are no longer told apart.
const TIME_FOR_PASSING_MS = 700;
const MOST_HITS = 1000;
const LONGEST_VALUE = 400;

const { probe, targets } = order.trial.tracing;
const scripts = new Map();
let spent = 0;

if (probe) {
  watchLine();
} else {
  onScript((id, statements) => scripts.set(id, statements));
  // A `debugger` statement is not meant for us.
  ask("Debugger.setSkipAllPauses", { skip: true });
  ask("Profiler.enable");
  ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
}

exports.beforeTest = (titles) => {
  if (spent === 0 || new RegExp(targets).test(titles.join(" ")) || new RegExp(targets).test(titles.at(-1))) report();
};

exports.afterTest = (file, titles, hasFailed) => {
  if (spent < TIME_FOR_PASSING_MS * (hasFailed ? 2 : 1) || new RegExp(targets).test(titles.join(" "))) report({ file, titles });
};

exports.outsideTests = () => report();

/** Tells of all that has run since the last time. */
function report(test) {
  if (probe) return;
  const started = process.hrtime.bigint();
  const lines = {};
  for (const { scriptId, functions } of ask("Profiler.takePreciseCoverage")?.result ?? []) {
    if (!scripts.has(scriptId)) continue;
    const ranges = functions.flatMap((it) => it.ranges);
    const hasRun = new Uint8Array(ranges.reduce((end, range) => Math.max(end, range.endOffset), 0));
    // An inner range follows the one around it.
    for (const { count, startOffset, endOffset } of ranges) hasRun.fill(Math.min(count, 1), startOffset, endOffset);
    for (const { file, line, offset } of scripts.get(scriptId)()) if (hasRun[offset]) (lines[file] ??= []).push(line);
  }
  emit({ event: "covered", test, lines });
  spent += Number(process.hrtime.bigint() - started) / 1e6 || 1;
}

function watchLine() {
  let hits = 0;
  // Jest gives tests globals of their own, but copies this object for them.
  process.testmendShow = (value) => inspect(value, { breakLength: Infinity, compact: true });
  onScript((_id, statements) => {
    const wanted = statements().find(({ file, line }) => file === probe.file && line === probe.line);
    if (wanted) ask("Debugger.setBreakpoint", { location: wanted.location });
  });
  session.on("Debugger.paused", ({ params: { callFrames, hitBreakpoints } }) => {
    if (!hitBreakpoints?.length) return;
    emit({ event: "hit", values: probe.expressions.map((text) => [text, evaluate(text, callFrames[0].callFrameId)]) });
    if (++hits === MOST_HITS) ask("Debugger.setSkipAllPauses", { skip: true });
  });
}

function evaluate(text, callFrameId) {
  const expression = `globalThis.process.testmendShow((${text}\n))`;
  const { result, exceptionDetails } = ask("Debugger.evaluateOnCallFrame", { callFrameId, expression });
  const shown = exceptionDetails ? `<threw ${(result.description ?? String(result.value)).split("\n")[0]}>` : String(result.value);
  return shown.length > LONGEST_VALUE ? `${shown.slice(0, LONGEST_VALUE)}…` : shown;
}
