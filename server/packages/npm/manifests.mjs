// Usage: node manifests.mjs VERSION PLATFORM FOLDER
// Writes the package.json of FOLDER/launcher and of FOLDER/binary.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

const PLATFORMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64", "win32-x64", "win32-arm64"];

const [version = "", platform = "", folder = ""] = process.argv.slice(2);
const [os, cpu] = platform.split("-");

const manifests = {
  launcher: {
    name: "testmend",
    version,
    description: "A language server that fixes failing tests, and proves the fix before it shows it",
    license: "MIT",
    bin: { testmend: "launcher.cjs" },
    engines: { node: ">=18" },
    optionalDependencies: Object.fromEntries(PLATFORMS.map((each) => [`@testmend/${each}`, version])),
  },
  binary: {
    name: `@testmend/${platform}`,
    version,
    description: `The testmend binary for ${platform}`,
    license: "MIT",
    os: [os],
    cpu: [cpu],
    libc: os === "linux" ? ["glibc"] : undefined,
    // Yarn would otherwise keep the binary in an archive, where it cannot run.
    preferUnplugged: true,
  },
};
for (const [part, manifest] of Object.entries(manifests)) {
  writeFileSync(join(folder, part, "package.json"), JSON.stringify(manifest, null, 2) + "\n");
}
