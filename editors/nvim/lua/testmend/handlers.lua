-- What the plugin does with each message from the server.
local buffers = require("testmend.buffers")
local log = require("testmend.log")
local model = require("testmend.model")
local permission = require("testmend.permission")
local runs = require("testmend.runs")
local view = require("testmend.view")

local M = {}

local LINGER_MS = 6000

local function has_nothing_to_show(run)
  return not run.status and not run.checking and #run.fixes == 0
end

---@param params testmend.lsp.Status
local function status(params, client)
  local run = runs.get(params.run, client)
  -- The message of an ended run stays until the next one that fixes.
  for _, old in ipairs(runs.all) do
    if not run.status and old.status and old.status.ending and (params.command ~= "run" or not old.status.reason) then
      old.status = nil
    end
  end
  run.status = params
  runs.forget(has_nothing_to_show)
  local buffer = params.uri and buffers.loaded(params.uri)
  if buffer then
    runs.mark_test(run, buffer, params.line or 0)
  elseif not run.test and vim.bo.buftype == "" then
    runs.mark_test(run, vim.api.nvim_get_current_buf(), vim.fn.line(".") - 1)
  end
  if params.ending then
    model.answer(run, nil)
    permission.drop(function(question)
      return question.run == run.id
    end)
  end
  if params.ending and not view.needs_reading(params) then
    vim.defer_fn(function()
      run.status = nil
      runs.forget(has_nothing_to_show)
      view.draw()
    end, LINGER_MS)
  end
  view.draw()
  if params.reason then
    log.append(params.reason.detail)
    log.notify(params.reason.text, view.needs_reading(params) and vim.log.levels.WARN or nil)
  end
end

---@param params testmend.lsp.Preview
local function preview(params, client)
  local run = runs.get(params.run, client)
  local is_new = #run.fixes == 0
  run.fixes = params.fixes
  for _, fix in ipairs(run.fixes) do
    fix.run = run
  end
  if #run.fixes == 0 and run.status and not run.status.reason then
    run.status = nil
  end
  runs.forget(has_nothing_to_show)
  view.draw()
  require("testmend.diff").follow()
  if is_new and run.fixes[1] then
    view.scroll_to(run.fixes[1])
    local warned = #params.warnings > 0
    local what = #run.fixes > 1 and ("%d fixes are"):format(#run.fixes)
      or ("A fix for %s is"):format(buffers.short_name(run.fixes[1].files[1].uri))
    local way = view.is_in_sight(run.fixes[1]) and "" or " :Testmend next goes there."
    log.notify(
      ("%s ready%s.%s"):format(what, warned and ", with warnings" or "", way),
      warned and vim.log.levels.WARN or nil
    )
  end
end

---@param params testmend.lsp.Checking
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
  ["testmend/chooseModel"] = model.ask,
  ["testmend/trace"] = function(params)
    log.append(params.text)
  end,
  ["workspace/applyEdit"] = function(params, client)
    return require("testmend.edit").apply(params, client)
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
  require("testmend.diff").follow()
  -- Neovim itself stops a server with SIGTERM.
  if code ~= 0 or (signal ~= 0 and signal ~= vim.uv.constants.SIGTERM) then
    log.append(
      ("Exit status %d, signal %d. The server's output is in %s"):format(code, signal, vim.lsp.log.get_filename())
    )
    log.notify("The server stopped. Start it with :Testmend restart", vim.log.levels.WARN)
  end
end

return M
