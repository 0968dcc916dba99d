import { emit, emitCoverage } from "./events.mjs";

export default class JestReporter {
  onTestFileStart({ path }) {
    emit({ event: "started", file: path });
  }

  onTestCaseResult({ path }, result) {
    emitTest(path, result);
  }

  onTestFileResult({ path }, result) {
    for (const test of result.testResults) emitTest(path, test);
    emitCoverage(result.coverage);
    const printed = (result.console ?? []).map((entry) => entry.message).join("\n");
    if (printed) console.log(printed);
    const error = result.testExecError && (result.failureMessage || result.testExecError.message || "the file failed");
    emit({ event: "ended", file: path, error });
  }

  onRunComplete() {
    emit({ event: "complete" });
  }
}

function emitTest(file, { ancestorTitles, title, status, failureMessages, failing }) {
  const verdict = status === "failed" ? "failed" : status === "passed" && !failing ? "passed" : "skipped";
  emit({ event: "test", file, titles: [...ancestorTitles, title], verdict, error: failureMessages.join("\n") });
}
