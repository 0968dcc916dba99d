-- Draws the runs with extmarks: each turn beside its test, and a pending fix as a diff between the lines.
-- No buffer's text, no window and no mode is changed here.
local buffers = require("testmend.buffers")
local command = require("testmend.command")
local runs = require("testmend.runs")
local text = require("testmend.text")

local M = {}

local namespace = vim.api.nvim_create_namespace("testmend")
local MAX_QUOTED_LINES = 12

local function define_highlights()
  for name, link in pairs({
    TestmendAdded = "DiffAdd",
    TestmendTitle = "Title",
    TestmendRunning = "DiagnosticInfo",
    TestmendProof = "DiagnosticOk",
    TestmendWarning = "DiagnosticWarn",
    TestmendHint = "Comment",
  }) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
  -- Some colour schemes, the default one too, give DiffDelete no background: they use it only for filler lines.
  local removed = { link = "DiffDelete", default = true }
  if not vim.api.nvim_get_hl(0, { name = "DiffDelete", link = false }).bg then
    local red = vim.o.background == "dark" and "NvimDarkRed" or "NvimLightRed"
    removed = { bg = red, ctermbg = "Red", ctermfg = "Black", default = true }
  end
  vim.api.nvim_set_hl(0, "TestmendRemoved", removed)
end

local function mark(buffer, row, options)
  vim.api.nvim_buf_set_extmark(buffer, namespace, math.min(row, vim.api.nvim_buf_line_count(buffer) - 1), 0, options)
end

local function add_prose(lines, buffer, prose, highlight)
  for _, line in ipairs(text.wrap(prose, buffers.text_width(buffer) - 2)) do
    table.insert(lines, { { "▎ ", "TestmendRunning" }, { line, highlight } })
  end
  return lines
end

local function add_code(lines, buffer, code, prefix, highlight)
  for _, line in ipairs(code) do
    local padded = prefix .. text.expand_tabs(line, vim.bo[buffer].tabstop) .. (" "):rep(vim.o.columns)
    table.insert(lines, { { padded, highlight } })
  end
  return lines
end

local function add_verdict(lines, buffer, fix)
  if not fix.proof then
    return add_prose(lines, buffer, "Still checking: not verified until the whole suite has run.", "TestmendWarning")
  end
  add_prose(lines, buffer, fix.summary, "TestmendTitle")
  add_prose(lines, buffer, "✓ " .. fix.proof, "TestmendProof")
  for _, warning in ipairs(fix.warnings) do
    add_prose(lines, buffer, "! " .. warning, "TestmendWarning")
  end
  return add_prose(lines, buffer, command.hint({ "accept", "retry", "discard", "diff" }), "TestmendHint")
end

---@return integer first, integer after the rows that a whole-line edit removes
local function removed_rows(edit)
  local stop = edit.range["end"]
  return edit.range.start.line, stop.line + (stop.character > 0 and 1 or 0)
end

local function draw_in_place(buffer, file, fix)
  local count = vim.api.nvim_buf_line_count(buffer)
  for index, edit in ipairs(file.edits) do
    local first, after = removed_rows(edit)
    after = math.min(after, count)
    if first < after then
      mark(buffer, first, { end_row = after, hl_group = "TestmendRemoved", hl_eol = true })
    end
    local lines = add_code({}, buffer, text.lines(edit.newText), "", "TestmendAdded")
    if index == #file.edits then
      add_verdict(lines, buffer, fix)
    end
    mark(buffer, math.max(after - 1, 0), { virt_lines = lines, virt_lines_above = after == 0 })
    -- Lines above the first are scrolled out of sight.
    for _, window in ipairs(after == 0 and vim.fn.win_findbuf(buffer) or {}) do
      vim.api.nvim_win_call(window, function()
        if vim.fn.line("w0") == 1 then
          vim.fn.winrestview({ topfill = #lines })
        end
      end)
    end
  end
end

---The diff of a file that is in no window, to be shown at the test.
local function add_quoted(lines, host, file)
  local name, buffer = buffers.short_name(file.uri), buffers.loaded(file.uri)
  if file.kind == "delete" then
    return add_prose(lines, host, name .. " (deleted)", "TestmendWarning")
  end
  local path = vim.uri_to_fname(file.uri)
  local old = buffer and vim.api.nvim_buf_get_lines(buffer, 0, -1, false)
    or (vim.fn.filereadable(path) == 1 and vim.fn.readfile(path) or {})
  local diff = {}
  for _, edit in ipairs(file.edits) do
    local first, after = removed_rows(edit)
    add_prose(diff, host, name .. (file.kind == "create" and " (new)" or ":" .. first + 1), "TestmendHint")
    add_code(diff, host, vim.list_slice(old, first + 1, after), "- ", "TestmendRemoved")
    add_code(diff, host, text.lines(edit.newText), "+ ", "TestmendAdded")
  end
  vim.list_extend(lines, diff, 1, math.min(#diff, MAX_QUOTED_LINES))
  if #diff > MAX_QUOTED_LINES then
    add_prose(lines, host, ("… %d more lines: :Testmend diff"):format(#diff - MAX_QUOTED_LINES), "TestmendWarning")
  end
end

local function draw_fix(run, fix)
  local host, row = runs.test_place(run)
  local quoted = {}
  for _, file in ipairs(fix.files) do
    local buffer = buffers.loaded(file.uri)
    if buffer then
      -- A buffer in another language is attached now, so that typing in it moves the edits.
      require("testmend.client").attach(run.client, buffer)
      draw_in_place(buffer, file, fix)
    end
    if host and (not buffers.is_visible(buffer) or file.kind ~= "change") then
      add_quoted(quoted, host, file)
    end
  end
  if #quoted > 0 then
    mark(host, row, { virt_lines = add_verdict(quoted, host, fix) })
  end
end

---Such an ending names a cause and a next step, so it stays until the next run.
---@param status table
---@return boolean
function M.needs_reading(status)
  return status.ending ~= nil
    and not vim.list_contains({ "fixed", "passed", "failed", "already_passing", "cancelled" }, status.ending)
end

local function draw_status(run)
  local buffer, row = runs.test_place(run)
  local status = run.status
  if not (buffer and status) then
    return
  elseif M.needs_reading(status) then
    local lines = add_prose({}, buffer, status.message, "TestmendWarning")
    add_prose(lines, buffer, command.hint({ "retry", "log", "discard" }), "TestmendHint")
    return mark(buffer, row, { virt_lines = lines })
  end
  local label, highlight = status.message ~= "" and status.message or status.title, "TestmendRunning"
  if run.fix then
    label, highlight = "Fix ready", "TestmendProof"
  elseif status.ending then
    highlight = (status.ending == "failed" or status.ending == "cancelled") and "TestmendWarning" or "TestmendProof"
  end
  -- A low priority puts this before the diagnostic's own text, which can fill the line.
  mark(buffer, row, { virt_text = { { " ● " .. text.one_line(label, 200), highlight } }, priority = 1 })
end

function M.draw()
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  end
  for _, run in ipairs(runs.all) do
    draw_status(run)
    if run.fix or run.checking then
      draw_fix(run, run.fix or run.checking)
    end
  end
end

local group = vim.api.nvim_create_augroup("testmend.view", {})
vim.api.nvim_create_autocmd("ColorScheme", { group = group, callback = define_highlights })
vim.api.nvim_create_autocmd({ "BufWinEnter", "WinClosed", "WinResized", "TabEnter" }, {
  group = group,
  callback = function()
    if #runs.all > 0 then
      vim.schedule(M.draw)
    end
  end,
})
define_highlights()

return M
