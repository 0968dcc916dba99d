// `node --test` loads this in itself, and in the process of each test file.
const { resolve } = require("node:path");
const { isMainThread } = require("node:worker_threads");

if (isMainThread && process.env.NODE_TEST_CONTEXT) {
  // A process that a test forks is no test file.
  process.execArgv = process.execArgv.filter((word) => word !== `--require=${__filename}`);
  const { afterEach, beforeEach } = require("node:test");
  const tracing = require("./tracing.cjs");
  const titles = (test) => (test.fullName ?? test.name).split(" > ");
  beforeEach?.((test) => tracing.beforeTest(titles(test)));
  afterEach?.((test) => tracing.afterTest(resolve(process.argv[1]), titles(test), test.passed === false));
  process.on("exit", tracing.outsideTests);
}
