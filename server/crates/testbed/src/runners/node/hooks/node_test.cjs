// Starts `node --test` again with our reporter. By now node itself has told its flags from the paths.
const { spawnSync } = require("node:child_process");
const { existsSync } = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { enterRunner, isWanted, isWithin, node, order } = require("./events.cjs");

exports.run = () => {
  const isReporting = (word) => /^--test-reporter(-destination)?$/.test(word);
  const flags = process.execArgv.filter(
    (word, at, words) => !word.startsWith("--test-reporter") && !word.startsWith("--no_") && !isReporting(words[at - 1]),
  );
  flags.push("--test", `--test-reporter=${pathToFileURL(path.join(__dirname, "node.mjs"))}`);
  // Node has made the first one absolute.
  let paths = process.argv.slice(1).map((word, at) => (at === 0 && path.isAbsolute(word) ? path.relative("", word) || "." : word));
  if (order.trial) {
    const { files, names, tracing, updates_snapshots } = order.trial;
    const given = paths;
    const isGiven = (file) => (given.length ? given.some((word) => holds(word, file)) : isWithin(file, process.cwd()));
    if (files) paths = files.filter((file) => isWanted(file) && isGiven(file)).map(asArgument);
    if (files && !paths.length) process.exit(0);
    if (tracing) flags.push(`--require=${path.join(__dirname, "node_tracing.cjs")}`);
    if (updates_snapshots && require("node:test").snapshot) flags.push("--test-update-snapshots");
    if (names) flags.push(`--test-name-pattern=${names}`);
  }
  enterRunner();
  const { status } = spawnSync(node, [...flags, ...order.arguments, ...paths], { stdio: "inherit" });
  process.exit(status ?? 1);
};

function holds(word, file) {
  return existsSync(word) ? isWithin(file, path.resolve(word)) : (path.matchesGlob?.(path.relative("", file), path.normalize(word)) ?? true);
}

/** From Node 21, each path is taken for a glob. */
function asArgument(file) {
  const relative = `./${path.relative("", file)}`;
  return parseInt(process.versions.node) >= 21 ? relative.replace(/[*?[\]{}(]/g, "[$&]") : relative;
}
