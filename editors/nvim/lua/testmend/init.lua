-- The public API: what :Testmend does, for mappings and other plugins. See :help testmend-api.
local client = require("testmend.client")
local log = require("testmend.log")
local runs = require("testmend.runs")

local M = {}

---@class testmend.Target
---@field path? string a file or folder; by default the current buffer, at the cursor
---@field line? integer a line of the test, from 1
---@field test? string the test's name, or its id in the runner's own spelling
---@field hint? string advice for the model

local function current_path()
  local name = vim.api.nvim_buf_get_name(0)
  return vim.bo.buftype == "" and name ~= "" and name or nil
end

---@param target testmend.Target?
local function start(command, target)
  target = target or {}
  local path = target.path and vim.fs.abspath(target.path) or current_path()
  if not path then
    return log.notify("This buffer is not a file. Open a test, or use :Testmend fixall", vim.log.levels.WARN)
  end
  local line = target.line or (not target.path and not target.test and vim.fn.line(".") or nil)
  local argument = { uri = vim.uri_from_fname(path), line = line and line - 1, test = target.test, hint = target.hint }
  client.with_client(path, function(server)
    client.execute(server, command, argument)
  end)
end

---With no fix or run of its own, the server picks the latest or says why it cannot.
local function execute(server, command, argument)
  if server then
    return client.execute(server, command, argument)
  end
  client.with_client(current_path() or vim.fn.getcwd(), function(started)
    client.execute(started, command, argument)
  end)
end

local function on_fix(command, hint)
  local fix = runs.nearest_fix()
  execute(fix and fix.run.client, command, vim.tbl_extend("force", fix and runs.argument(fix) or {}, { hint = hint }))
end

local function on_run(run, command, more)
  execute(run and run.client, command, vim.tbl_extend("force", { run = run and run.id }, more or {}))
end

local function has_reason(run)
  return run.status ~= nil and run.status.reason ~= nil
end

---The ended run whose message is nearer to the cursor than any fix.
local function nearest_message()
  local run = runs.nearest(has_reason)
  local buffer, row = nil, nil
  if run then
    buffer, row = runs.test_place(run)
  end
  local is_at_cursor = buffer == vim.api.nvim_get_current_buf() and row == vim.fn.line(".") - 1
  return (is_at_cursor or not runs.nearest_fix()) and run or nil
end

---@param target testmend.Target?
function M.fix(target)
  start("testmend.fix", target)
end

---@param target testmend.Target?
function M.run(target)
  start("testmend.run", target)
end

---@param target testmend.Target?
function M.update_test(target)
  start("testmend.updateTest", target)
end

---@param options {hint: string?}?
function M.fix_all(options)
  client.with_client(current_path() or vim.fn.getcwd(), function(server)
    client.execute(server, "testmend.fix", options)
  end)
end

---Judges the uncommitted changes, unsaved ones too. Each broken or weakened test becomes a diagnostic.
---@param options {base: string?}? the revision to compare with, by default HEAD
function M.verify(options)
  local path = current_path() or vim.fn.getcwd()
  client.with_client(path, function(server)
    client.execute(server, "testmend.verify", { uri = vim.uri_from_fname(path), base = options and options.base })
  end)
end

function M.accept()
  on_fix("testmend.apply")
end

function M.accept_all()
  if #runs.fixes() == 0 then
    return M.accept()
  end
  for _, run in ipairs(runs.all) do
    local offered = vim.iter(run.fixes):map(function(fix)
      return not fix.isAccepted and fix.number or nil
    end)
    local numbers = offered:totable()
    if #numbers > 0 then
      on_run(run, "testmend.apply", { fixes = numbers })
    end
  end
end

---Drops the nearest fix, or takes the message of an ended run off the screen.
function M.discard()
  local run = nearest_message()
  if not run then
    return on_fix("testmend.discard")
  end
  run.status = nil
  require("testmend.view").draw()
end

---@param options {hint: string?}?
function M.retry(options)
  local run, hint = nearest_message(), options and options.hint
  if run then
    return on_run(run, "testmend.retry", { hint = hint })
  end
  on_fix("testmend.retry", hint)
end

---Shows the other fix for the same tests, such as the one from before a retry.
function M.other()
  on_fix("testmend.switch")
end

---Takes the latest accepted fix out of all its files again.
function M.undo()
  execute(vim.lsp.get_clients({ name = "testmend", bufnr = 0 })[1], "testmend.undo")
end

function M.cancel()
  on_run(runs.nearest(runs.is_running), "testmend.cancel")
end

---Opens the run's page in the browser.
function M.report()
  local fix = runs.nearest_fix()
  on_run(nearest_message() or (fix and fix.run), "testmend.showRun")
end

---Runs again with the permission that the nearest ended run lacked. Returns whether there is such a run.
function M.allow_and_retry()
  local run = runs.nearest(has_reason)
  for _, next_step in ipairs(run and run.status.reason.next or {}) do
    if next_step.step == "allow" then
      on_run(run, "testmend.retry", { allow = { next_step.rule } })
      return true
    end
  end
  return false
end

local function with_fix(callback)
  local fix = runs.nearest_fix()
  if fix then
    return callback(fix)
  end
  log.notify("No fix is waiting.", vim.log.levels.WARN)
end

function M.diff()
  with_fix(require("testmend.diff").open)
end

local function go(step)
  with_fix(function(nearest)
    local all, view = runs.fixes(), require("testmend.view")
    local at = vim.iter(all):enumerate():find(function(_, fix)
      return fix == nearest
    end)
    -- From elsewhere, the first step leads to the nearest fix itself.
    view.go_to(view.is_at(nearest) and all[(at - 1 + step) % #all + 1] or nearest)
  end)
end

function M.next()
  go(1)
end

function M.previous()
  go(-1)
end

---@return string text for a status line: the latest turn while a run is under way, else ""
function M.status()
  local run = vim.iter(runs.all):rfind(runs.is_running)
  return run and require("testmend.text").one_line(run.status.message, 60) or ""
end

return M
