// Usage: node platform-of.mjs BINARY
// Prints the platform that a binary's header names, so that no package can get another platform's.

import { readFileSync, statSync } from "node:fs";

/** @type {Partial<Record<number, string>>} */
const ELF = { 0x3e: "linux-x64", 0xb7: "linux-arm64" };
/** @type {Partial<Record<number, string>>} */
const MACH_O = { 0x1000007: "darwin-x64", 0x100000c: "darwin-arm64" };
/** @type {Partial<Record<number, string>>} */
const PE = { 0x8664: "win32-x64", 0xaa64: "win32-arm64" };

/**
 * @param {Buffer} bytes
 * @returns {string | undefined}
 */
function platformOf(bytes) {
  if (bytes.length < 64) {
    return undefined;
  } else if (bytes.toString("latin1", 0, 4) === "\x7fELF") {
    return ELF[bytes.readUInt16LE(18)];
  } else if (bytes.readUInt32LE(0) === 0xfeedfacf) {
    return MACH_O[bytes.readUInt32LE(4)];
  }
  const header = bytes.readUInt32LE(60);
  const isWindows = header + 6 <= bytes.length && bytes.toString("latin1", header, header + 4) === "PE\0\0";
  return isWindows ? PE[bytes.readUInt16LE(header + 4)] : undefined;
}

const path = process.argv[2] ?? "";
const isFile = statSync(path, { throwIfNoEntry: false })?.isFile();
const platform = isFile && platformOf(readFileSync(path));
if (platform) {
  console.log(platform);
} else {
  const problem = isFile ? "is not a binary for Linux, macOS or Windows on x64 or arm64" : "is not a file";
  console.error(`${path} ${problem}. Name a build of testmend.`);
  process.exitCode = 2;
}
