-- A fix in diff mode, with a tab page for each file. The view follows the fix, and closes when that is no longer shown.
local buffers = require("testmend.buffers")
local runs = require("testmend.runs")
local text = require("testmend.text")

local M = {}

local SIDES = {
  { field = "before", name = "now", open = "tab" },
  { field = "after", name = "fixed", open = "vertical rightbelow" },
}

local function fill(buffer, content)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, text.lines(content ~= vim.NIL and content or ""))
  vim.bo[buffer].modifiable = false
end

local function for_winbar(words)
  return (text.one_line(words, 200):gsub("%%", "%%%%"))
end

local function open_side(fix, file, side)
  local buffer = vim.api.nvim_create_buf(false, true)
  fill(buffer, file[side.field])
  vim.b[buffer].testmend_fix, vim.b[buffer].testmend_side = runs.key(fix), { uri = file.uri, field = side.field }
  vim.bo[buffer].bufhidden = "wipe"
  vim.bo[buffer].filetype = vim.filetype.match({ filename = vim.uri_to_fname(file.uri) }) or ""
  vim.cmd(("%s sbuffer %d"):format(side.open, buffer))
  local title = ("%s (%s)"):format(buffers.short_name(file.uri), side.name)
  vim.wo[0][0].winbar = for_winbar(title) .. (side.field == "after" and " %<for " .. for_winbar(fix.name) or "")
  vim.cmd.diffthis()
  vim.keymap.set("n", "q", "<Cmd>tabclose<CR>", { buffer = buffer })
end

---@param fix testmend.Fix
function M.open(fix)
  require("testmend.client").request(fix.run.client, "testmend/diff", runs.argument(fix), function(result)
    for _, file in ipairs(result.files) do
      for _, side in ipairs(SIDES) do
        open_side(fix, file, side)
      end
    end
  end)
end

local function refresh(buffer, fix)
  fix.run.client:request("testmend/diff", runs.argument(fix), function(_, result)
    local side = vim.api.nvim_buf_is_valid(buffer) and vim.b[buffer].testmend_side
    for _, file in ipairs(side and result and result.files or {}) do
      if file.uri == side.uri then
        fill(buffer, file[side.field])
      end
    end
  end)
end

function M.follow()
  local shown = {}
  for _, fix in ipairs(runs.fixes()) do
    shown[runs.key(fix)] = fix
  end
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    local key = vim.api.nvim_buf_is_valid(buffer) and vim.b[buffer].testmend_fix
    if key and shown[key] then
      refresh(buffer, shown[key])
    elseif key then
      -- It cannot close while the command-line window is open, and then goes with the next change.
      pcall(vim.api.nvim_buf_delete, buffer, { force = true })
    end
  end
end

return M
