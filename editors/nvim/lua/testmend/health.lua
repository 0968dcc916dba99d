-- :checkhealth testmend
local client = require("testmend.client")
local program = require("testmend.program")
local text = require("testmend.text")

local M = {}

local TIMEOUT_MS = 30000
local SEARCHED = "It is looked for on PATH and in the folders of pipx, uv, cargo and npm, but never inside the project. "
  .. "Restart Neovim after you install it."

---The editor's settings, as the variables through which `doctor` can see them.
local function environment(config)
  local variables = {}
  for key, value in pairs(vim.tbl_get(config, "settings", "testmend") or config.init_options or {}) do
    variables["TESTMEND_" .. key:upper()] = type(value) == "string" and value or vim.json.encode(value)
  end
  return vim.tbl_extend("keep", variables, config.cmd_env or {})
end

local function check_project(config, root)
  vim.health.start("Project " .. root)
  local doctor = vim.system({ config.cmd[1], "doctor" }, { cwd = root, env = environment(config) }):wait(TIMEOUT_MS)
  local reporters = { ok = vim.health.ok, warning = vim.health.warn, problem = vim.health.error }
  for _, line in ipairs(text.lines(doctor.stdout)) do
    -- Findings are indented; headings are not.
    local tone, finding = line:match("^  (%S+)%s+(.*)$")
    if line:find("^ ") then
      (reporters[tone] or vim.health.info)(finding or vim.trim(line))
    end
  end
  if doctor.code ~= 0 and not doctor.stdout:find("\n  problem") then
    vim.health.error(("`testmend doctor` ended with status %d. %s"):format(doctor.code, doctor.stderr))
  end
end

function M.check()
  vim.health.start("Plugin and server")
  local valid, problem = pcall(require("testmend.options").get)
  if not valid then
    vim.health.error(tostring(problem))
  end

  local config = vim.lsp.config.testmend
  if client.missing_program() then
    return vim.health.error(("`%s` was not found"):format(config.cmd[1]), { client.INSTALL, SEARCHED })
  elseif type(config.cmd) ~= "table" then
    return vim.health.info("`cmd` is a function, so the server cannot be checked from here")
  elseif program.belongs_to_project() then
    return vim.health.error(("`%s` lies in the project, so it is not run"):format(config.cmd[1]), client.INSTALL)
  end
  local path = vim.fn.exepath(config.cmd[1])
  local version = vim.system({ path, "--version" }):wait(TIMEOUT_MS)
  if version.code ~= 0 then
    return vim.health.error(("`%s --version` failed: %s"):format(path, version.stderr), client.INSTALL)
  end
  local source = (program.in_use() or { source = "your `cmd`" }).source
  vim.health.ok(("%s (%s, from %s)"):format(vim.trim(version.stdout), path, source))

  local running = vim.lsp.get_clients({ name = "testmend" })
  for _, each in ipairs(running) do
    check_project(config, each.root_dir or vim.fn.getcwd())
  end
  if #running == 0 then
    vim.health.info(
      "No server is running. One starts with a file of these types: " .. table.concat(config.filetypes, ", ")
    )
    check_project(config, client.root_of(vim.fn.getcwd()))
  end
end

return M
