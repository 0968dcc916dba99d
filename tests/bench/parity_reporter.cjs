// Loaded through NODE_OPTIONS. A runner may be any step of a script, where `npm test -- FLAG` cannot reach it.
const report = process.env.PARITY_REPORT;
const flags = {
  _mocha: ["--reporter", "json"],
  mocha: ["--reporter", "json"],
  jest: ["--json", `--outputFile=${report}`],
  vitest: ["--run", "--reporter=json", `--outputFile=${report}`],
};
process.argv.push(...(flags[require("node:path").parse(process.argv[1] ?? "").name] ?? []));
