-- Finds the buffers and windows behind the server's URIs.
local M = {}

---@param uri string
---@return integer? buffer if it is loaded
function M.loaded(uri)
  local function resolved(path)
    return vim.uv.fs_realpath(path) or path
  end
  local wanted = resolved(vim.uri_to_fname(uri))
  return vim.iter(vim.api.nvim_list_bufs()):find(function(buffer)
    return vim.api.nvim_buf_is_loaded(buffer) and resolved(vim.api.nvim_buf_get_name(buffer)) == wanted
  end)
end

-- Under a relative name, as the user would have opened it.
---@param uri string
---@return integer buffer
function M.add(uri)
  return vim.fn.bufadd(vim.fn.fnamemodify(vim.uri_to_fname(uri), ":."))
end

---@param uri string
---@return string
function M.short_name(uri)
  return vim.fn.fnamemodify(vim.uri_to_fname(uri), ":~:.")
end

---@param buffer integer?
---@return boolean
function M.is_visible(buffer)
  return buffer ~= nil and vim.fn.bufwinid(buffer) ~= -1
end

---@param buffer integer
---@return integer columns for text in the narrowest window that shows the buffer
function M.text_width(buffer)
  local width = vim.o.columns
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    local info = vim.fn.getwininfo(window)[1]
    width = math.min(width, info.width - info.textoff)
  end
  return width
end

return M
