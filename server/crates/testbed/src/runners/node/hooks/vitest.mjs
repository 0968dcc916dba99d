import { fileURLToPath } from "node:url";
import { emit, isWanted, names, order, vitestTitles } from "./events.cjs";

const TRACING = fileURLToPath(new URL("vitest_tracing.mjs", import.meta.url));

// Versions before 3 have only onCollected, onTaskUpdate and onFinished. Later ones have the rest.
export default class VitestReporter {
  #ended = new Set();

  onInit(vitest) {
    const pattern = names ? { testNamePattern: new RegExp(names) } : {};
    for (const { config } of [vitest, ...vitest.projects]) {
      Object.assign(config, { bail: 0, ...pattern, ...(order.trial && { passWithNoTests: true }) });
      if (config.snapshotOptions?.updateSnapshot === "all") config.snapshotOptions.updateSnapshot = "new";
      if (config.snapshotOptions && order.trial?.updates_snapshots) config.snapshotOptions.updateSnapshot = "all";
      if (order.trial?.tracing && runsInNode(config)) config.setupFiles = [...new Set([TRACING, ...config.setupFiles])];
    }
    for (const project of order.trial ? vitest.projects : []) narrow(project);
    // A trial may run in the user's own folder.
    if (order.trial && vitest.cache?.results) vitest.cache.results.writeToCache = async () => {};
  }

  onTestModuleQueued(module) {
    emit({ event: "started", file: module.moduleId });
  }

  onCollected(files = []) {
    for (const file of files) emit({ event: "started", file: file.filepath });
  }

  onTaskUpdate(packs) {
    if (packs.some(([, result]) => result?.state !== "run")) emit({ event: "progress" });
  }

  onTestCaseResult({ task }) {
    emitTask(task.file.filepath, task);
  }

  onTestModuleEnd(module) {
    this.#end(module.task);
  }

  onUserConsoleLog({ content }) {
    if (order.trial) console.log(content.trimEnd());
  }

  onTestRunEnd(modules, errors) {
    this.onFinished(modules.map((module) => module.task), errors);
  }

  onFinished(files = [], errors = []) {
    for (const file of files) this.#end(file);
    // An error outside any test, such as an unhandled rejection, fails the user's run too.
    for (const error of errors) {
      const blamed = error.VITEST_TEST_PATH ? [error.VITEST_TEST_PATH] : unfinished(files);
      for (const file of blamed) emit({ event: "ended", file, error: describe([error]) });
    }
    emit({ event: "complete" });
  }

  #end(file) {
    if (this.#ended.has(file.id)) return;
    this.#ended.add(file.id);
    for (const task of file.tasks) emitTask(file.filepath, task);
    emit({ event: "ended", file: file.filepath, error: describe(file.result?.errors) || undefined });
  }
}

function runsInNode({ browser, pool = "threads" }) {
  return !browser?.enabled && /^(threads|forks|vmThreads|vmForks)$/.test(pool);
}

/** Of the files that the project's own flags and settings choose, leaves those that the trial is for. */
function narrow(project) {
  const find = project.globTestFiles.bind(project);
  project.globTestFiles = async (...filters) => {
    const found = await find(...filters);
    if (Array.isArray(found)) return found.filter(isWanted);
    return Object.fromEntries(Object.entries(found).map(([kind, files]) => [kind, files.filter(isWanted)]));
  };
}

function unfinished(files) {
  return files.filter((file) => !["pass", "fail", "skip"].includes(file.result?.state)).map((file) => file.filepath);
}

function emitTask(file, task) {
  for (const child of task.tasks ?? []) emitTask(file, child);
  const error = describe(task.result?.errors);
  const state = task.result?.state ?? task.mode;
  if (task.tasks ? !error : ["run", "queued"].includes(state)) return;
  const verdict = state === "fail" ? "failed" : state === "pass" && !task.fails ? "passed" : "skipped";
  emit({ event: "test", file, titles: vitestTitles(task), verdict, error });
}

function describe(errors = []) {
  const one = (error) => {
    const frames = error.stacks?.map(({ file, line, column }) => `    at ${file}:${line}:${column}`);
    const stack = frames?.length ? frames : (error.stack ?? "").split("\n").filter((line) => /^\s+at /.test(line));
    const cause = error.cause?.message && `Caused by: ${error.cause.message}`;
    return [`${error.name ?? "Error"}: ${error.message}`, error.diff, error.frame, cause, ...stack].filter(Boolean).join("\n");
  };
  return errors.map(one).join("\n");
}
