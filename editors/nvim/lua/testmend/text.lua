-- Fits text from models and tests to the screen.
local M = {}

local width_of = vim.api.nvim_strwidth

---@param text string
---@return string[] lines without their ends; a final line end starts no further line
function M.lines(text)
  local lines = vim.split(text, "\r?\n")
  if lines[#lines] == "" then
    table.remove(lines)
  end
  return lines
end

---@param text string
---@param width integer
---@return string
function M.one_line(text, width)
  text = text:gsub("[%s%c]+", " ")
  if width_of(text) <= width then
    return text
  end
  text = vim.fn.strcharpart(text, 0, width - 1)
  while text ~= "" and width_of(text) >= width do
    text = vim.fn.strcharpart(text, 0, vim.fn.strchars(text) - 1)
  end
  return text .. "…"
end

---Virtual lines do not wrap by themselves.
---@param text string
---@param width integer
---@return string[]
function M.wrap(text, width)
  local lines = {}
  for word in text:gmatch("[^%s%c]+") do
    if #lines > 0 and width_of(lines[#lines] .. word) < width then
      lines[#lines] = lines[#lines] .. " " .. word
    else
      table.insert(lines, word)
    end
  end
  return lines
end

---@param line string
---@param tabstop integer
---@return string
function M.expand_tabs(line, tabstop)
  local expanded = ""
  for piece, tab in line:gsub("%z", "^@"):gmatch("([^\t]*)(\t?)") do
    expanded = expanded .. piece
    if tab ~= "" then
      expanded = expanded .. (" "):rep(tabstop - width_of(expanded) % tabstop)
    end
  end
  return expanded
end

return M
