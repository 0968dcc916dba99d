-- What a user does in a Neovim that has the server configured and no plugin. Prints what happened as JSON.
vim.cmd("filetype on")
vim.lsp.config("testmend", { cmd = { arg[1], "lsp" }, filetypes = { "python" }, root_markers = { ".git" } })
vim.lsp.enable("testmend")

local function wait(what, condition)
  assert(vim.wait(150000, condition, 20), "gave up waiting for " .. what)
end

local chosen, messages = {}, {}
local wanted = { ["Fix failing test: test_add"] = true, ["Allow once"] = true, ["Apply"] = true }
vim.ui.select = function(items, _, done)
  for index, item in ipairs(items) do
    local title = item.title or item.action.title
    if wanted[title] then
      table.insert(chosen, title)
      return done(item, index)
    end
  end
  error("nothing to choose from " .. vim.inspect(items))
end
vim.lsp.handlers["window/showMessage"] = function(_, params)
  table.insert(messages, params.message)
end

vim.cmd.edit("test_calc.py")
wait("the failure to be marked", function()
  return #vim.diagnostic.get(0) > 0
end)
vim.api.nvim_win_set_cursor(0, { 5, 4 })
vim.lsp.buf.code_action()
wait("a message", function()
  return #messages > 0
end)
wait("the mark to go: " .. messages[1], function()
  return #vim.diagnostic.get(0) == 0
end)

local lines = vim.api.nvim_buf_get_lines(vim.fn.bufadd("calc.py"), 0, -1, true)
io.stdout:write(vim.json.encode({ chosen = chosen, messages = messages, text = table.concat(lines, "\n") .. "\n" }))
