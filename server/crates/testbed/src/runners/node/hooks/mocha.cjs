// Listens to Mocha's runner, beside the project's own reporter.
const { join, resolve } = require("node:path");
const { inspect } = require("node:util");
const { emit, enterRunner, isWanted, names, order } = require("./events.cjs");

const EXIT_WAIT_MS = 2000;

let first;
let tracing;
let hasUnloadedFile = false;

exports.stopWatching = (program) => {
  // Earlier versions refuse the flag.
  if (parseInt(require(join(program, "../../package.json")).version) >= 6) process.argv.push("--no-watch");
};

exports.hook = ({ prototype }) => {
  const { bail, loadFiles, loadFilesAsync, run } = prototype;
  prototype.bail = function (...flags) {
    return first && first !== this ? bail.apply(this, flags) : this;
  };
  // One at a time, since Mocha stops at the first file that cannot be loaded.
  prototype.loadFiles = function (done) {
    if (!isFirst(this)) return loadFiles.call(this, done);
    for (const file of eachFile(this)) {
      try {
        loadFiles.call(this);
      } catch (error) {
        failToLoad(file, error);
      }
    }
    done?.();
  };
  prototype.loadFilesAsync &&= async function (...options) {
    if (!isFirst(this)) return loadFilesAsync.apply(this, options);
    for (const file of eachFile(this)) await loadFilesAsync.apply(this, options).catch((error) => failToLoad(file, error));
  };
  prototype.run = function (done) {
    if (!isFirst(this)) return run.call(this, done);
    this.options.bail = false;
    if (names) Object.assign(this.options, { grep: new RegExp(names), invert: false });
    const runner = run.call(this, (failures) => {
      tracing?.outsideTests();
      // Mocha alone does not report what a pattern leaves out.
      if (order.trial?.lists) this.suite.eachTest((test) => report(test, "skipped"));
      emit({ event: "complete" });
      // A handle that a test left open keeps Mocha alive.
      if (order.trial) setTimeout(process.exit, EXIT_WAIT_MS).unref();
      done?.(failures + Number(hasUnloadedFile));
    });
    listen(runner, this.files);
    return runner;
  };
};

/** Any later Mocha in this process is one that the tests made. */
function isFirst(mocha) {
  if (!first) {
    first = mocha;
    enterRunner();
    if (order.trial?.tracing) tracing = require("./tracing.cjs");
    // What `--file` names sets the other files up.
    const setUp = [mocha.options.file ?? []].flat().map((file) => resolve(file));
    mocha.files = mocha.files.filter((file) => isWanted(resolve(file)) || setUp.includes(resolve(file)) || mayHoldRootHooks(file));
  }
  return first === mocha;
}

/** A hook outside any `describe` runs for the tests of all files, and so does code that only sets globals. */
function mayHoldRootHooks(file) {
  const text = require("node:fs").readFileSync(file, "utf8");
  const isSetUp = /^(before|after|setup|teardown|suiteSetup)\w*\(/m.test(text) || !/\b(describe|it|suite|test)\b[.(]/.test(text);
  return isSetUp && !order.trial.skip.includes(resolve(file));
}

function* eachFile(mocha) {
  const { files } = mocha;
  for (const file of files) {
    mocha.files = [file];
    emit({ event: "started", file: resolve(file) });
    yield resolve(file);
    emit({ event: "loaded", file: resolve(file) });
  }
  mocha.files = files;
}

function failToLoad(file, error) {
  hasUnloadedFile = true;
  emit({ event: "ended", file, error: describe(error) });
}

function report(test, verdict, error = "") {
  if (test.file) emit({ event: "test", file: resolve(test.file), titles: test.titlePath(), verdict, error });
}

function listen(runner, files) {
  let current;
  const moveTo = (file) => {
    if (file === current) return;
    if (current) emit({ event: "ended", file: resolve(current) });
    if (file) emit({ event: "started", file: resolve(file) });
    current = file;
  };
  const reportFailure = (test, error) => {
    if (test.file) report(test, "failed", error);
    else for (const file of current ? [current] : files) emit({ event: "ended", file: resolve(file), error });
  };
  for (const event of ["suite", "test"]) runner.on(event, ({ file }) => file && moveTo(file));
  runner.on("end", () => moveTo(undefined));
  runner.on("test", (test) => tracing?.beforeTest(test.titlePath()));
  runner.on("test end", (test) => test.file && test.state && tracing?.afterTest(resolve(test.file), test.titlePath(), test.state === "failed"));
  runner.on("pass", (test) => report(test, "passed"));
  runner.on("pending", (test) => report(test, "skipped"));
  runner.on("fail", (failed, error) => {
    if (failed.type !== "hook") return reportFailure(failed, describe(error));
    const isForOneTest = / each" hook/.test(failed.title) && failed.ctx?.currentTest?.titlePath;
    reportFailure(isForOneTest ? failed.ctx.currentTest : failed.parent, `In ${failed.title}: ${describe(error)}`);
  });
}

function describe(error) {
  if (!error?.stack) return inspect(error);
  const { message, stack, actual, expected, showDiff } = error;
  const text = stack.includes(message) ? stack : `${message}\n${stack}`;
  // Chai shortens both sides in its message.
  const sides = showDiff && typeof expected === "object" ? `\nActual: ${inspect(actual)}\nExpected: ${inspect(expected)}` : "";
  return text.replace(/(?=\n\s+at )/, () => sides);
}
