// Keeps text from models and tests from becoming links, icons or markup.

/** A notification turns `[label](command:…)` into a link that runs a command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

export function shortened(text: string, limit: number): string {
  const line = text.replace(/\s+/g, " ");
  return line.length > limit ? `${line.slice(0, limit - 1)}…` : line;
}

/** The status bar turns `$(name)` into an icon. */
export function statusText(text: string, limit = 60): string {
  return shortened(text, limit).replaceAll("$(", "\\$(");
}

/** Spells out the characters that hide or reorder what stands around them. */
export function revealed(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (hidden) => {
    return `\\u{${(hidden.codePointAt(0) ?? 0).toString(16)}}`;
  });
}

/** One paragraph of Markdown that reads as `text`. Unlike `appendText`, it also defuses bare links, and can wrap. */
export function literal(text: string): string {
  return text
    .trim()
    .replace(/\s+/g, " ")
    .replace(/[!-/:-@[-`{-~]/g, "\\$&");
}

/** A Markdown code block that nothing inside can close. */
export function fenced(code: string, language: string): string {
  const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}

/** A final line end starts no further line. */
export function lines(text: string): string[] {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r\n|\r|\n/);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
