// Jest's reporter, and the hook that adds it once Jest has parsed its own flags. Wrappers come this way too.
const { emit, enterRunner, names, order } = require("./events.cjs");

let hasEntered = false;
let tracing;

module.exports = class JestReporter {
  static hook(jestConfig) {
    const { readConfigs } = jestConfig;
    jestConfig.readConfigs = (flags, ...rest) => {
      if (hasEntered) return readConfigs(flags, ...rest);
      hasEntered = true;
      enterRunner();
      Object.assign(flags, { watch: false, watchAll: false, watchman: false, bail: 0, updateSnapshot: false });
      if (order.trial) Object.assign(flags, trialFlags(order.trial));
      const read = readConfigs(flags, ...rest);
      return read.then ? read.then(adjust) : adjust(read);
    };
  }

  onRunStart() {
    if (order.trial?.tracing) tracing = require("./tracing.cjs");
  }

  onTestStart({ path }) {
    emit({ event: "started", file: path });
  }

  onTestCaseStart(_file, { ancestorTitles, title }) {
    tracing?.beforeTest([...ancestorTitles, title]);
  }

  onTestCaseResult({ path }, result) {
    const { ancestorTitles, title, status } = result;
    if (["passed", "failed"].includes(status)) tracing?.afterTest(path, [...ancestorTitles, title], status === "failed");
    emitTest(path, result);
  }

  onTestResult({ path }, result) {
    for (const test of result.testResults) emitTest(path, test);
    if (order.trial) {
      tracing?.outsideTests();
      const printed = (result.console ?? []).map((entry) => entry.message).join("\n");
      if (printed) console.log(printed);
    }
    const error = result.testExecError && (result.failureMessage || result.testExecError.message || "the file failed");
    emit({ event: "ended", file: path, error });
  }

  onRunComplete() {
    emit({ event: "complete" });
  }

  getLastError() {}
};

function trialFlags({ tracing, updates_snapshots }) {
  return {
    ...{ passWithNoTests: true, forceExit: true, coverage: false, collectCoverage: false },
    // Tracing sees only this process.
    ...(tracing && { runInBand: true }),
    ...(updates_snapshots && { updateSnapshot: true, ci: false }),
    ...(names && { testNamePattern: names }),
  };
}

function adjust({ globalConfig, configs, ...rest }) {
  const ours = [__filename, {}];
  if (!order.trial) {
    return { ...rest, configs, globalConfig: { ...globalConfig, reporters: [...(globalConfig.reporters ?? [["default", {}]]), ours] } };
  }
  const any = (paths) => `(?:${paths.map((path) => path.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})(?:[/\\\\]|$)`;
  const { paths, skip } = order.trial;
  const others = [`^(?!${any(paths)})`, ...(skip.length ? [`^${any(skip)}`] : [])];
  const narrow = (config) => ({ ...config, testPathIgnorePatterns: [...config.testPathIgnorePatterns, ...others] });
  return { ...rest, configs: configs.map(narrow), globalConfig: { ...globalConfig, reporters: [ours], collectCoverageFrom: [] } };
}

function emitTest(file, { ancestorTitles, title, status, failureMessages, failing }) {
  const verdict = status === "failed" ? "failed" : status === "passed" && !failing ? "passed" : "skipped";
  emit({ event: "test", file, titles: [...ancestorTitles, title], verdict, error: failureMessages.join("\n") });
}
