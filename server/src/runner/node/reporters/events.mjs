// What the reporters share. Events go to a file, where no output of a test can be taken for one.
import { appendFileSync } from "node:fs";

const destination = process.env.TESTMEND_EVENTS;

export function emit(event) {
  appendFileSync(destination, JSON.stringify(event, shorten) + "\n");
}

function shorten(_key, value) {
  if (typeof value !== "string") return value;
  const text = value.length > 20000 ? `${value.slice(0, 10000)}\n[…]\n${value.slice(-10000)}` : value;
  // Half of a surrogate pair is not valid in the JSON that testmend reads.
  return Buffer.from(text).toString();
}

/** Reports the lines that ran, from a coverage map in Istanbul's format. */
export function emitCoverage(map) {
  for (const [file, coverage] of Object.entries(map?.data ?? map ?? {})) {
    const { s: counts, statementMap } = coverage.data ?? coverage;
    const lines = Object.keys(counts).filter((key) => counts[key] > 0).map((key) => statementMap[key].start.line);
    emit({ event: "covered", file, lines });
  }
}
