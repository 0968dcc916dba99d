// Node's own runner, as `node --test` or as a program starts it.
const { spawnSync } = require("node:child_process");
const { existsSync } = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { emit, enterRunner, isWanted, isWithin, node, order } = require("./events.cjs");

/** Starts `node --test` again with our reporter. By now node itself has told its flags from the paths. */
exports.run = () => {
  const words = process.execArgv.flatMap((word) => (word.startsWith("--test-reporter") ? word.split(/=(.*)/s, 2) : word));
  const flags = words.filter((word, at) => !/^--(test-reporter|no_)/.test(word) && !words[at - 1]?.startsWith("--test-reporter"));
  flags.push("--test", ...reporterFlags(order.trial ? [] : words));
  // Node has made the first one absolute.
  let paths = process.argv.slice(1).map((word, at) => (at === 0 && path.isAbsolute(word) ? path.relative("", word) || "." : word));
  if (order.trial) {
    const { files, names } = order.trial;
    const given = paths;
    const isGiven = (file) => (given.length ? given.some((word) => holds(word, file)) : isWithin(file, process.cwd()));
    if (files) paths = files.filter((file) => isWanted(file) && isGiven(file)).map(asArgument);
    if (files && !paths.length) process.exit(0);
    flags.push(...trialFlags(order.trial));
    if (names) flags.push(`--test-name-pattern=${names}`);
  }
  enterRunner();
  const { status } = spawnSync(node, [...flags, ...order.arguments, ...paths], { stdio: "inherit" });
  process.exit(status ?? 1);
};

/** For a program that calls `run()` of `node:test`. */
exports.hook = () => {
  const library = require("node:test");
  const { run } = library;
  library.run = (options = {}) => {
    const ours = { ...options, watch: false };
    if (order.trial) {
      // A trial must not run a file that the program's own patterns leave out.
      const given = options.files ?? (options.globPatterns ? undefined : order.trial.files);
      ours.files = given?.filter((file) => isWanted(path.resolve(options.cwd ?? "", file)));
      if (order.trial.names) ours.testNamePatterns = [order.trial.names];
      process.execArgv.push(...trialFlags(order.trial));
    }
    enterRunner();
    const [stream, read] = [run(ours), require("./node_events.cjs").reader()];
    for (const kind of ["dequeue", "complete", "stdout", "stderr", "start", "pass", "fail"]) {
      stream.on(`test:${kind}`, (data) => read(`test:${kind}`, data));
    }
    return stream.once("end", () => emit({ event: "complete" }));
  };
};

/** Ours, beside those that the words name: a command may be there for the report that it writes. */
function reporterFlags(words) {
  const valuesOf = (flag) => words.filter((_word, at) => words[at - 1] === flag);
  const [reporters, places] = ["--test-reporter", "--test-reporter-destination"].map(valuesOf);
  if (!order.trial && !reporters.length) reporters.push("spec");
  reporters.push(pathToFileURL(path.join(__dirname, "node.mjs")));
  return reporters.flatMap((name, at) => [`--test-reporter=${name}`, `--test-reporter-destination=${places[at] ?? "stdout"}`]);
}

function trialFlags({ tracing, updates_snapshots }) {
  const flags = tracing ? [`--require=${path.join(__dirname, "node_tracing.cjs")}`] : [];
  return updates_snapshots && require("node:test").snapshot ? [...flags, "--test-update-snapshots"] : flags;
}

function holds(word, file) {
  return existsSync(word) ? isWithin(file, path.resolve(word)) : (path.matchesGlob?.(path.relative("", file), path.normalize(word)) ?? true);
}

/** From Node 21, each path is taken for a glob. */
function asArgument(file) {
  const relative = `./${path.relative("", file).split(path.sep).join("/")}`;
  return parseInt(process.versions.node) >= 21 ? relative.replace(/[*?[\]{}(]/g, "[$&]") : relative;
}
