-- The trace of this session's runs, and messages that come while the user may be typing.
local text = require("testmend.text")

local M = {}

local MAX_LINES = 10000
local lines = {}
local buffer

local function refresh()
  if buffer and vim.api.nvim_buf_is_loaded(buffer) then
    local following = vim.tbl_filter(function(window)
      return vim.api.nvim_win_get_cursor(window)[1] == vim.api.nvim_buf_line_count(buffer)
    end, vim.fn.win_findbuf(buffer))
    vim.bo[buffer].modifiable = true
    vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
    vim.bo[buffer].modifiable = false
    for _, window in ipairs(following) do
      vim.api.nvim_win_set_cursor(window, { math.max(#lines, 1), 0 })
    end
  end
end

---@param message string
function M.append(message)
  vim.list_extend(lines, text.lines(message))
  if #lines > MAX_LINES then
    lines = vim.list_slice(lines, #lines - MAX_LINES / 2)
  end
  refresh()
end

---Shows one line at most: a longer message brings the hit-enter prompt, which swallows typed keys.
---@param message string
---@param level integer?
function M.notify(message, level)
  M.append(message)
  local line = "testmend: " .. message
  if text.one_line(line, vim.v.echospace) ~= line then
    local more = " (:Testmend log)"
    line = text.one_line(line, math.max(vim.v.echospace - #more, 1)) .. more
  end
  -- So do two messages with no redraw between them.
  vim.cmd.redraw()
  vim.notify(line, level)
end

function M.open()
  if not (buffer and vim.api.nvim_buf_is_loaded(buffer)) then
    buffer = vim.api.nvim_create_buf(false, true)
    vim.api.nvim_buf_set_name(buffer, "testmend://log")
    vim.bo[buffer].bufhidden = "wipe"
  end
  if vim.fn.win_gotoid(vim.fn.bufwinid(buffer)) == 0 then
    vim.api.nvim_open_win(buffer, true, { split = "below", win = -1, height = 12, style = "minimal" })
  end
  refresh()
end

return M
