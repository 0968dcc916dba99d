-- Permission questions wait in a corner window. It never gets the focus, so no stray key can answer one.
local command = require("testmend.command")
local log = require("testmend.log")
local text = require("testmend.text")

local M = {}

local ASKS = {
  bash = "run this command?",
  external_directory = "use this path outside the project?",
  edit_tests = "change this test file?",
  secrets = "read this secret file?",
  writable = "let the tests write to this path?",
  network = "let the search's trial edits open connections?",
  unconfined = "let the search's trial edits run with the rights of your tests?",
}

local questions = {}
local window
local namespace = vim.api.nvim_create_namespace("testmend.permission")

local function open(question)
  local lines = text.lines(question.subject)
  local subject_lines = #lines
  table.insert(lines, "")
  for _, rule in ipairs(question.rules) do
    table.insert(lines, "Always allow stores: " .. rule:gsub("\n", "\\n"))
  end
  table.insert(lines, command.hint({ "deny", "allow", "always" }))

  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
  vim.api.nvim_buf_set_extmark(buffer, namespace, subject_lines, 0, { end_row = #lines, hl_group = "TestmendHint" })
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].bufhidden = "wipe"

  local waiting = #questions > 1 and (" (1 of %d)"):format(#questions) or ""
  window = vim.api.nvim_open_win(buffer, false, {
    relative = "editor",
    anchor = "SE",
    row = vim.o.lines - vim.o.cmdheight - 1,
    col = vim.o.columns,
    width = math.max(math.min(72, vim.o.columns - 2), 1),
    height = 1,
    style = "minimal",
    border = "rounded",
    title = { { (" testmend: %s%s "):format(ASKS[question.kind] or question.kind, waiting), "TestmendWarning" } },
  })
  vim.wo[window].wrap = true
  local needed, room = vim.api.nvim_win_text_height(window, {}).all, math.max(math.floor(vim.o.lines / 2), 1)
  vim.api.nvim_win_set_height(window, math.min(needed, room))
  if needed > room then
    local footer = { { " Cut short: read it all with :Testmend permission ", "TestmendWarning" } }
    vim.api.nvim_win_set_config(window, { footer = footer })
  end
end

local function draw()
  -- No window can open or close while the command-line window is in use.
  if vim.fn.getcmdwintype() ~= "" then
    return vim.api.nvim_create_autocmd("CmdwinLeave", { once = true, callback = vim.schedule_wrap(draw) })
  end
  if window and vim.api.nvim_win_is_valid(window) then
    vim.api.nvim_win_close(window, true)
  end
  if questions[1] then
    open(questions[1])
  end
end

vim.api.nvim_create_autocmd({ "TabEnter", "VimResized" }, {
  group = vim.api.nvim_create_augroup("testmend.permission", {}),
  callback = vim.schedule_wrap(draw),
})

---Neovim runs each request of the server in a coroutine, which waits here for the answer.
---@param question testmend.lsp.Permission|table
---@param client vim.lsp.Client
---@return string?
function M.ask(question, client)
  question.client, question.thread = client, coroutine.running()
  table.insert(questions, question)
  draw()
  return coroutine.yield()
end

---@param answer "Deny"|"Allow once"|"Always allow"
function M.answer(answer)
  if not (questions[1] and vim.api.nvim_win_is_valid(window)) then
    return M.show()
  end
  local question = table.remove(questions, 1)
  draw()
  coroutine.resume(question.thread, answer)
end

---@return boolean
function M.is_waiting()
  return questions[1] ~= nil
end

function M.show()
  if not questions[1] then
    return log.notify("No permission question is waiting.")
  end
  draw()
  vim.api.nvim_set_current_win(window)
end

---@param is_void fun(question: table): boolean
function M.drop(is_void)
  for index = #questions, 1, -1 do
    if is_void(questions[index]) then
      coroutine.resume(table.remove(questions, index).thread)
      draw()
    end
  end
end

return M
