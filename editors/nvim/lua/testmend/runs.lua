-- What the server has said about each run that is under way or still has something to show.
local M = {}

---@class testmend.Run
---@field id string
---@field client vim.lsp.Client
---@field status table? the last testmend/status
---@field fix table? the last testmend/preview, while the fix is pending
---@field checking table? the last testmend/checking, while its proof runs
---@field test {buffer: integer, mark: integer}? follows the test's first line as the user types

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
    run = { id = id, client = client }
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

---Of the runs that fit, the one drawn nearest to the cursor, or else the latest.
---@param fits fun(run: testmend.Run): any
---@return testmend.Run?
function M.nearest(fits)
  local here, cursor = vim.api.nvim_get_current_buf(), vim.fn.line(".") - 1
  local best, least = nil, math.huge
  for _, run in ipairs(vim.tbl_filter(fits, M.all)) do
    local buffer, row = M.test_place(run)
    local distance = buffer == here and math.abs(row - cursor) or math.huge
    for _, file in ipairs(run.fix and run.fix.files or {}) do
      for _, edit in ipairs(require("testmend.buffers").loaded(file.uri) == here and file.edits or {}) do
        distance = math.min(distance, math.abs(edit.range.start.line - cursor))
      end
    end
    if distance <= least then
      best, least = run, distance
    end
  end
  return best
end

return M
