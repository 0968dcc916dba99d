// Turns the events of Node's own runner into ours.
const { resolve } = require("node:path");
const { inspect } = require("node:util");
const { emit } = require("./events.cjs");

/** A function that takes the events of one run. */
exports.reader = () => {
  // Tests are reported in the order of their definition: a start for each ancestor first, and children end first.
  const open = [];
  const printed = new Map();
  let current;
  return (type, data) => {
    const isFile = data?.nesting === 0 && data.file && data.name && resolve(data.name) === resolve(data.file);
    if (type === "test:dequeue" && isFile) {
      emit({ event: "started", file: resolve(data.file) });
    } else if (type === "test:complete" && isFile) {
      emit({ event: "ended", file: resolve(data.file) });
    } else if (type === "test:stdout" || type === "test:stderr") {
      printed.set(resolve(data.file), ((printed.get(resolve(data.file)) ?? "") + data.message).slice(-20000));
    } else if (type === "test:start") {
      open.length = data.nesting;
      open.push({ name: data.name, hasChildren: false });
      if (data.nesting > 0 && open[data.nesting - 1]) open[data.nesting - 1].hasChildren = true;
      else current = data.file;
    } else if (type === "test:fail" && isFile) {
      emit({ event: "ended", file: resolve(data.file), error: printed.get(resolve(data.file)) || describe(data.details.error) });
    } else if ((type === "test:pass" || type === "test:fail") && !isFile) {
      emitTest(current ?? data.file, open.slice(0, data.nesting + 1), type === "test:fail", data);
    }
  };
};

function emitTest(file, path, failed, { skip, todo, details }) {
  const isSkipped = (skip !== undefined && skip !== false) || (todo !== undefined && todo !== false);
  const isGroup = details.type === "suite" || path.at(-1)?.hasChildren;
  if (isGroup && !isSkipped && (!failed || details.error.failureType === "subtestsFailed")) return;
  const verdict = isSkipped ? "skipped" : failed ? "failed" : "passed";
  emit({ event: "test", file, titles: path.map((part) => part?.name ?? ""), verdict, error: failed ? describe(details.error) : "" });
}

function describe(error) {
  const cause = error.cause ?? error;
  if (typeof cause === "string") return cause;
  return cause.stack?.includes(cause.message) ? cause.stack : inspect(cause);
}
