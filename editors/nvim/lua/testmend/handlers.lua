-- What the plugin does with each message from the server.
local buffers = require("testmend.buffers")
local log = require("testmend.log")
local permission = require("testmend.permission")
local runs = require("testmend.runs")
local view = require("testmend.view")

local M = {}

local LINGER_MS = 6000

local function status(params, client)
  local run = runs.get(params.run, client)
  if not run.status then
    runs.forget(function(old)
      return old.status ~= nil and old.status.ending ~= nil and not old.fix
    end)
  end
  run.status = params
  local buffer = params.uri and buffers.loaded(params.uri)
  if buffer then
    runs.mark_test(run, buffer, params.line or 0)
  elseif not run.test and vim.bo.buftype == "" then
    runs.mark_test(run, vim.api.nvim_get_current_buf(), vim.fn.line(".") - 1)
  end
  if params.ending then
    permission.drop(function(question)
      return question.run == run.id
    end)
  end
  if params.ending and not view.needs_reading(params) then
    vim.defer_fn(function()
      runs.forget(function(old)
        return old == run and old.status ~= nil and not old.fix
      end)
      view.draw()
    end, LINGER_MS)
  end
  view.draw()
end

local function preview(params, client)
  local run = runs.get(params.run, client)
  local is_new = run.fix == nil
  if #params.files == 0 then
    -- The test's mark stays: an undo can bring back a fix that typing has hidden.
    run.fix, run.status = nil, nil
  else
    run.fix = params
  end
  view.draw()
  if run.fix and is_new then
    local warned = #params.warnings > 0
    local message = "A fix for %s is ready%s."
    message = message:format(buffers.short_name(params.files[1].uri), warned and ", with warnings" or "")
    log.notify(message, warned and vim.log.levels.WARN or nil)
  end
end

local function checking(params, client)
  runs.get(params.run, client).checking = #params.files > 0 and params or nil
  view.draw()
end

---Neovim turns JSON null into vim.NIL, which is true in a condition.
local function without_nulls(value)
  if value == vim.NIL then
    return nil
  end
  return type(value) == "table" and vim.tbl_map(without_nulls, value) or value
end

local function handler(handle)
  return function(_, params, context)
    local client = vim.lsp.get_client_by_id(context.client_id)
    return client and handle(without_nulls(params), client) or vim.NIL
  end
end

M.by_method = vim.tbl_map(handler, {
  ["testmend/status"] = status,
  ["testmend/preview"] = preview,
  ["testmend/checking"] = checking,
  ["testmend/permission"] = permission.ask,
  ["testmend/trace"] = function(params)
    log.append(params.text)
  end,
  ["workspace/applyEdit"] = function(params, client)
    return require("testmend.edit").apply(params.edit, client)
  end,
  ["$/progress"] = function(params, client)
    if params.value.kind == "begin" and vim.endswith(tostring(params.token), "/apply") then
      log.notify(params.value.title)
    end
    vim.lsp.handlers["$/progress"](nil, params, { client_id = client.id })
  end,
  ["window/showMessage"] = function(params)
    local message = params.message:gsub("^testmend: ", "")
    log.notify(message, params.type <= vim.lsp.protocol.MessageType.Warning and vim.log.levels.WARN or nil)
  end,
})

---@param code integer
---@param signal integer
---@param client_id integer
function M.exited(code, signal, client_id)
  local function is_orphan(each)
    return each.client.id == client_id
  end
  runs.forget(is_orphan)
  permission.drop(is_orphan)
  view.draw()
  -- Neovim itself stops a server with SIGTERM.
  if code ~= 0 or (signal ~= 0 and signal ~= vim.uv.constants.SIGTERM) then
    log.append(
      ("Exit status %d, signal %d. The server's output is in %s"):format(code, signal, vim.lsp.log.get_filename())
    )
    log.notify("The server stopped. Start it with :Testmend restart", vim.log.levels.WARN)
  end
end

return M
