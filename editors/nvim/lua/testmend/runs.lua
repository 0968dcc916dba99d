-- What the server has said about each run that is under way or still has something to show.
local M = {}

---@class testmend.Run
---@field id string
---@field client vim.lsp.Client
---@field status testmend.lsp.Status?
---@field fixes testmend.Fix[] those that wait
---@field checking testmend.lsp.Checking? while its proof runs
---@field choice {question: testmend.lsp.ChooseModel, thread: thread}? while it waits for a model
---@field test {buffer: integer, mark: integer}? follows the test's first line as the user types

---@class testmend.Fix: testmend.lsp.PreviewFix
---@field run testmend.Run

---@type testmend.Run[] oldest first
M.all = {}

local namespace = vim.api.nvim_create_namespace("testmend.tests")

---@param id string
---@param client vim.lsp.Client
---@return testmend.Run
function M.get(id, client)
  local run = vim.iter(M.all):find(function(each)
    return each.id == id
  end)
  if not run then
    run = { id = id, client = client, fixes = {} }
    table.insert(M.all, run)
  end
  return run
end

---@param run testmend.Run
---@return boolean
function M.is_running(run)
  return run.status ~= nil and run.status.ending == nil
end

local function unmark(run)
  if run.test and vim.api.nvim_buf_is_loaded(run.test.buffer) then
    vim.api.nvim_buf_del_extmark(run.test.buffer, namespace, run.test.mark)
  end
  run.test = nil
end

---@param run testmend.Run
---@param buffer integer
---@param row integer
function M.mark_test(run, buffer, row)
  unmark(run)
  row = math.min(row, vim.api.nvim_buf_line_count(buffer) - 1)
  run.test = { buffer = buffer, mark = vim.api.nvim_buf_set_extmark(buffer, namespace, row, 0, {}) }
end

---@param run testmend.Run
---@return integer? buffer, integer? row
function M.test_place(run)
  if run.test and vim.api.nvim_buf_is_loaded(run.test.buffer) then
    local row = vim.api.nvim_buf_get_extmark_by_id(run.test.buffer, namespace, run.test.mark, {})[1]
    if row then
      return run.test.buffer, math.min(row, vim.api.nvim_buf_line_count(run.test.buffer) - 1)
    end
  end
end

---@param unwanted fun(run: testmend.Run): boolean
function M.forget(unwanted)
  for index = #M.all, 1, -1 do
    if unwanted(M.all[index]) then
      unmark(table.remove(M.all, index))
    end
  end
end

---@return testmend.Fix[] all that wait, oldest first
function M.fixes()
  local all = {}
  for _, run in ipairs(M.all) do
    vim.list_extend(all, run.fixes)
  end
  return all
end

---Of `items`, the one with a row in this buffer that is nearest to the cursor, or else `default`.
local function nearest(items, rows_of, default)
  local best, least = default, math.huge
  for _, item in ipairs(items) do
    for _, row in ipairs(rows_of(item)) do
      local distance = math.abs(row - (vim.fn.line(".") - 1))
      if distance < least then
        best, least = item, distance
      end
    end
  end
  return best
end

---Of the runs that fit, the one whose test is nearest to the cursor, or else the latest.
---@param fits fun(run: testmend.Run): any
---@return testmend.Run?
function M.nearest(fits)
  local fitting = vim.iter(M.all):filter(fits):rev():totable()
  return nearest(fitting, function(run)
    local buffer, row = M.test_place(run)
    return buffer == vim.api.nvim_get_current_buf() and { row } or {}
  end, fitting[1])
end

---The fix that this buffer is a diff view of; else the one drawn nearest to the cursor; else the first.
---@return testmend.Fix?
function M.nearest_fix()
  local function is_here(uri)
    return require("testmend.buffers").loaded(uri) == vim.api.nvim_get_current_buf()
  end
  return nearest(M.fixes(), function(fix)
    local rows = { vim.b.testmend_fix == M.key(fix) and 0 or nil }
    for _, file in ipairs(fix.files) do
      for _, edit in ipairs(is_here(file.uri) and file.edits or {}) do
        table.insert(rows, edit.range.start.line)
      end
    end
    table.insert(rows, fix.test and is_here(fix.test.uri) and fix.test.line or nil)
    return rows
  end, M.fixes()[1])
end

---@param fix testmend.Fix
---@return string
function M.key(fix)
  return fix.run.id .. "." .. fix.number
end

---@param fix testmend.Fix
---@return testmend.lsp.Argument
function M.argument(fix)
  return { run = fix.run.id, fixes = { fix.number } }
end

return M
