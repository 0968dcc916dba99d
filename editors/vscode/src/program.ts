// Finds the server where its installers put it. A binary inside an open folder does not count, and npm is not asked,
// since a project can steer both.

import { accessSync, constants, existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";

export interface Machine {
  platform: string;
  arch: string;
  home: string;
  env: NodeJS.ProcessEnv;
}

function npmPrefix({ home, env }: Machine): string | undefined {
  const file = join(home, ".npmrc");
  const settings = existsSync(file) ? readFileSync(file, "utf8") : "";
  const written = [...settings.matchAll(/^\s*prefix\s*=\s*"?(.*?)"?\s*$/gm)].at(-1)?.[1];
  const expanded = written?.replace(/^~/, () => home).replace(/\$\{(\w+)\}/g, (all, name: string) => env[name] ?? all);
  return env.npm_config_prefix ?? env.NPM_CONFIG_PREFIX ?? expanded;
}

function folders(machine: Machine): string[] {
  const { platform, home, env } = machine;
  const isWindows = platform === "win32";
  const below = (folder: string | undefined, name: string) => folder && join(folder, name);
  return [
    ...(env.PATH ?? "").split(isWindows ? ";" : ":").map((folder) => folder.replace(/^"(.*)"$/, "$1")),
    env.PIPX_BIN_DIR,
    env.UV_TOOL_BIN_DIR,
    env.XDG_BIN_HOME,
    below(env.XDG_DATA_HOME, "../bin"),
    below(home, ".local/bin"),
    below(env.CARGO_INSTALL_ROOT, "bin"),
    below(env.CARGO_HOME ?? join(home, ".cargo"), "bin"),
    below(npmPrefix(machine), isWindows ? "" : "bin"),
    ...(isWindows ? [below(env.APPDATA, "npm")] : []),
    ...(platform === "darwin" ? ["/opt/homebrew/bin", "/usr/local/bin"] : []),
  ].filter((folder): folder is string => folder !== undefined && isAbsolute(folder));
}

/** npm puts only a launcher into the folder, on Windows a `.cmd` that Node cannot spawn. Its binary lies nearby. */
function candidates(folder: string, name: string, { platform, arch }: Machine): string[] {
  const modules = join(folder, platform === "win32" ? "node_modules" : "../lib/node_modules");
  const packaged = join("@testmend", `${platform}-${arch}`, name);
  return [join(modules, "testmend/node_modules", packaged), join(modules, packaged), join(folder, name)];
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A link counts both where it is and where it leads. */
function liesIn(path: string, folder: string): boolean {
  const real = (each: string) => (existsSync(each) ? realpathSync.native(each) : each);
  return [join(real(dirname(path)), basename(path)), real(path)].some((each) => {
    const way = relative(real(folder), each);
    return way.split(sep)[0] !== ".." && !isAbsolute(way);
  });
}

/** The binary in the extension, else the first that is installed. */
export function findInstalled(
  extension: string,
  openFolders: string[],
  machine: Machine = { platform: process.platform, arch: process.arch, home: homedir(), env: process.env },
): string | undefined {
  const name = machine.platform === "win32" ? "testmend.exe" : "testmend";
  const bundled = join(extension, "server", name);
  if (existsSync(bundled)) {
    return bundled;
  }
  // The home folder and those above it hold the installers' folders, and are not projects.
  const projects = openFolders.filter((folder) => !liesIn(machine.home, folder));
  return folders(machine)
    .flatMap((folder) => candidates(folder, name, machine))
    .find((path) => isProgram(path) && !projects.some((project) => liesIn(path, project)));
}
