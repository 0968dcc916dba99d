// A set-up file, since Vitest runs tests in workers.
import { createRequire } from "node:module";
import { afterAll, afterEach, beforeEach } from "vitest";

const require = createRequire(import.meta.url);
const { vitestTitles } = require("./events.cjs");
const tracing = require("./tracing.cjs");

// Vitest reads the names of fixtures from a hook's parameter, and early versions have no `task` in it.
beforeEach(({ task }) => task && tracing.beforeTest(vitestTitles(task)));
afterEach(({ task }) => task && tracing.afterTest(task.file.filepath, vitestTitles(task), task.result?.state === "fail"));
afterAll(() => tracing.outsideTests());
