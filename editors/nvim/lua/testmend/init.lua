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

---Calls back with the nearest run that fits. With none, the server picks the latest or says why it cannot.
local function with_run(fits, callback)
  local run = runs.nearest(fits)
  if run then
    return callback(run.client, run.id)
  end
  client.with_client(current_path() or vim.fn.getcwd(), callback)
end

local function act_on(fits, command, hint)
  with_run(fits, function(server, id)
    client.execute(server, command, { run = id, hint = hint })
  end)
end

local function is_pending(run)
  return run.fix ~= nil
end

local function has_ended(run)
  return is_pending(run) or (run.status ~= nil and not runs.is_running(run))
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

function M.accept()
  act_on(is_pending, "testmend.apply")
end

---Drops the nearest pending fix, or takes the message of an ended run off the screen.
function M.discard()
  local run = runs.nearest(has_ended)
  if run and not run.fix then
    runs.forget(function(each)
      return each == run
    end)
    return require("testmend.view").draw()
  end
  act_on(is_pending, "testmend.discard")
end

---@param options {hint: string?}?
function M.retry(options)
  act_on(has_ended, "testmend.retry", options and options.hint)
end

function M.cancel()
  act_on(runs.is_running, "testmend.cancel")
end

---Opens the run's page in the browser.
function M.report()
  act_on(has_ended, "testmend.showRun")
end

local function open_side(uri, content, side, open)
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, require("testmend.text").lines(content ~= vim.NIL and content or ""))
  vim.bo[buffer].bufhidden, vim.bo[buffer].modifiable = "wipe", false
  vim.bo[buffer].filetype = vim.filetype.match({ filename = vim.uri_to_fname(uri) }) or ""
  vim.cmd(("%s sbuffer %d"):format(open, buffer))
  vim.wo[0][0].winbar = ("%s (%s)"):format(require("testmend.buffers").short_name(uri):gsub("%%", "%%%%"), side)
  vim.cmd.diffthis()
  vim.keymap.set("n", "q", "<Cmd>tabclose<CR>", { buffer = buffer })
end

---Opens the pending fix in diff mode, with a tab page for each file.
function M.diff()
  with_run(is_pending, function(server, id)
    client.request(server, "testmend/diff", id and { run = id } or vim.empty_dict(), function(result)
      for _, file in ipairs(result.files) do
        open_side(file.uri, file.before, "now", "tab")
        open_side(file.uri, file.after, "fixed", "vertical rightbelow")
      end
    end)
  end)
end

---@return string text for a status line: the latest turn while a run is under way, else ""
function M.status()
  local run = vim.iter(runs.all):rfind(runs.is_running)
  return run and require("testmend.text").one_line(run.status.message, 60) or ""
end

return M
