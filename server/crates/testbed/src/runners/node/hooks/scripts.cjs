// The project's scripts as V8 runs them in this thread, and the line of source that each statement comes from.
const { existsSync, readFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { SourceMap } = require("node:module");
const { dirname, isAbsolute, normalize, resolve, sep } = require("node:path");
const { fileURLToPath } = require("node:url");
const { isWithin, order } = require("./events.cjs");

// A wrapper around a module adds a line or two. More than that is a transformation, which takes a source map.
const MOST_ADDED_LINES = 3;

const session = new Session();
session.connect();

/** Within one thread, the answer comes at once. */
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (_error, result) => (answer = result));
  return answer;
}

/** Calls back for each script of the project that is loaded, and for each later one before it runs. */
function onScript(callback) {
  session.on("Debugger.scriptParsed", ({ params: { scriptId, url, sourceMapURL } }) => {
    const file = normalize(pathOf(url));
    if (!isAbsolute(file) || !isOwn(file)) return;
    let statements;
    callback(scriptId, () => (statements ??= statementsOf(scriptId, file, sourceMapURL)));
  });
  ask("Debugger.enable");
}

function pathOf(url) {
  return url.startsWith("file:///") ? fileURLToPath(url) : url;
}

function isOwn(file) {
  return isWithin(file, order.trial.tracing.tree) && !file.includes(`${sep}node_modules${sep}`);
}

/** For each line of source, its first statement: `file` and `line`, and its `offset` and `location` in the script. */
function statementsOf(scriptId, file, sourceMapURL) {
  try {
    const { scriptSource } = ask("Debugger.getScriptSource", { scriptId });
    const originOf = sourceMapURL ? throughMap(file, sourceMapURL) : unchanged(file, scriptSource);
    const first = new Map();
    let lineOffset = 0;
    scriptSource.split("\n").forEach((text, lineNumber) => {
      // A compiler may put a whole module on one line.
      const starts = /^\s*(\/\/|\*)/.test(text) ? [] : text.matchAll(/(?:^|[;{}])\s*(?=[^\s;{}/])/g);
      for (const start of starts) {
        const columnNumber = start.index + start[0].length;
        const origin = originOf(lineNumber, columnNumber);
        const key = origin && `${origin.line} ${origin.file}`;
        if (!origin || first.get(key)?.column <= origin.column) continue;
        first.set(key, { ...origin, offset: lineOffset + columnNumber, location: { scriptId, lineNumber, columnNumber } });
      }
      lineOffset += text.length + 1;
    });
    return [...first.values()];
  } catch {
    // A script whose source or map cannot be read is not traced, and the tests go on.
    return [];
  }
}

function unchanged(file, script) {
  const added = script.split("\n").length - readFileSync(file, "utf8").split("\n").length;
  return (line, column) => added >= 0 && added <= MOST_ADDED_LINES && { file, line: line + 1, column };
}

function throughMap(file, url) {
  const inline = url.match(/^data:.*?;base64,(.*)/s);
  const mapFile = inline ? file : resolve(dirname(file), pathOf(url));
  const payload = JSON.parse(inline ? Buffer.from(inline[1], "base64") : readFileSync(mapFile));
  const locate = (source) => {
    const named = resolve(dirname(mapFile), pathOf(payload.sourceRoot ?? ""), pathOf(source ?? ""));
    // Vite names a source from the project's root, or by a URL of its own.
    return existsSync(named) && isOwn(named) ? named : payload.sources.length === 1 && inline && file;
  };
  const files = new Map(payload.sources.map((source) => [source, locate(source)]));
  const map = new SourceMap(payload);
  return (line, column) => {
    const { generatedLine, originalSource, originalLine, originalColumn } = map.findEntry(line, column);
    const source = generatedLine === line && files.get(originalSource);
    return source && { file: source, line: originalLine + 1, column: originalColumn };
  };
}

module.exports = { ask, onScript, session };
