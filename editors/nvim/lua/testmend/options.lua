-- The plugin's own options, from vim.g.testmend. The server's settings go through vim.lsp.config.
local M = {}

---@class testmend.Options
---@field attach boolean start the server when a file of a supported language opens
---@field save boolean after a fix, write the buffers that had no unsaved changes
---@field terminal boolean mark the tests that fail in a terminal buffer or in :make
local defaults = { attach = true, save = true, terminal = true }

---@return testmend.Options
function M.get()
  vim.validate("vim.g.testmend", vim.g.testmend, "table", true)
  local options = vim.tbl_extend("force", defaults, vim.g.testmend or {})
  for key, value in pairs(options) do
    if defaults[key] == nil then
      error(("vim.g.testmend.%s is not an option; see :help testmend-settings"):format(key), 0)
    end
    vim.validate("vim.g.testmend." .. key, value, type(defaults[key]))
  end
  return options
end

return M
