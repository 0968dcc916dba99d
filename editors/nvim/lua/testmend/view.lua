-- Draws the runs with extmarks: each turn beside its test, and a pending fix as a diff between the lines.
-- No buffer's text and no mode is changed here, and the cursor moves only when the user asks.
local buffers = require("testmend.buffers")
local command = require("testmend.command")
local runs = require("testmend.runs")
local text = require("testmend.text")

local M = {}

local namespace = vim.api.nvim_create_namespace("testmend")
local MAX_QUOTED_LINES = 12
-- About how many lines a fix takes, for where Neovim does not count them: below the last line.
local CARD_LINES = 8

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
  local removed = { link = "DiffDelete" }
  if not vim.api.nvim_get_hl(0, { name = "DiffDelete", link = false }).bg then
    local red = vim.o.background == "dark" and "NvimDarkRed" or "NvimLightRed"
    removed = { bg = red, ctermbg = "Red", ctermfg = "Black" }
  end
  -- A default is set only once, so it links to a group that can follow the background.
  vim.api.nvim_set_hl(0, "TestmendRemovedDefault", removed)
  vim.api.nvim_set_hl(0, "TestmendRemoved", { link = "TestmendRemovedDefault", default = true })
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

---`elsewhere` are the files of the fix that are not shown at this place.
local function add_verdict(lines, buffer, fix, elsewhere)
  local names = vim.tbl_map(function(file)
    return buffers.short_name(file.uri)
  end, elsewhere)
  local spans = #names > 0 and ("This fix also changes %s."):format(table.concat(names, ", ")) or ""
  if not fix.proof then
    add_prose(lines, buffer, spans, "TestmendHint")
    return add_prose(lines, buffer, "Still checking: not verified until the whole suite has run.", "TestmendWarning")
  end
  local number = fix.total > 1 and ("Fix %d of %d. "):format(fix.number, fix.total) or ""
  add_prose(lines, buffer, number .. fix.cause, "TestmendTitle")
  add_prose(lines, buffer, spans, "TestmendWarning")
  add_prose(lines, buffer, ("✓ %s: %s"):format(fix.name, fix.proof), "TestmendProof")
  for _, warning in ipairs(fix.warnings) do
    add_prose(lines, buffer, "! " .. warning, "TestmendWarning")
  end
  if fix.isAccepted then
    return add_prose(lines, buffer, "Accepted; verifying it for the project as it is now…", "TestmendRunning")
  end
  local choices = { "accept", "retry", "discard", "diff", fix.hasOther and "other" or nil }
  vim.list_extend(choices, #runs.fixes() > 1 and { "next", "previous", "acceptall" } or {})
  return add_prose(lines, buffer, command.hint(choices), "TestmendHint")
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
      local others = vim.tbl_filter(function(other)
        return other ~= file
      end, fix.files)
      add_verdict(lines, buffer, fix, others)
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
  if fix.test then
    host, row = buffers.loaded(fix.test.uri), fix.test.line
  end
  local quoted, in_sight = {}, {}
  for _, file in ipairs(fix.files) do
    local buffer = buffers.loaded(file.uri)
    if buffer then
      -- A buffer in another language is attached now, so that typing in it moves the edits.
      require("testmend.client").attach(run.client, buffer)
      draw_in_place(buffer, file, fix)
    end
    if host and (not buffers.is_visible(buffer) or file.kind ~= "change") then
      add_quoted(quoted, host, file)
    else
      table.insert(in_sight, file)
    end
  end
  if #quoted > 0 then
    mark(host, row, { virt_lines = add_verdict(quoted, host, fix, in_sight) })
  end
end

---Such an ending names a cause and a next step, so it stays until the next run.
---@param status testmend.lsp.Status
---@return boolean
function M.needs_reading(status)
  return status.reason ~= nil and status.ending ~= "already_passing"
end

---@param next_step testmend.lsp.NextStep
local function advice(next_step)
  return ({
    choose_model = "A language model may do better: see :help testmend-model",
    check_model = "To choose the model, see :help testmend-model",
    hint = "To give a hint: :Testmend retry HINT",
    update_test = "If the code is right, on the test: :Testmend update",
    fix_all = "To fix those: :Testmend fixall",
    allow = "If that does no harm: :Testmend allow",
    raise = ("To go on longer, raise `%s`: see :help testmend-settings"):format(next_step.setting or ""),
  })[next_step.step] or ""
end

local function draw_status(run)
  local buffer, row = runs.test_place(run)
  local status = run.status
  if not (buffer and status) then
    return
  elseif run.choice then
    local lines = add_prose({}, buffer, run.choice.question.why, "TestmendWarning")
    add_prose(lines, buffer, "Go on with a language model? Nothing is sent before you choose one.", "TestmendRunning")
    return mark(
      buffer,
      row,
      { virt_lines = add_prose(lines, buffer, command.hint({ "model", "deny" }), "TestmendHint") }
    )
  elseif M.needs_reading(status) then
    local lines = add_prose({}, buffer, status.reason.text, "TestmendWarning")
    for _, next_step in ipairs(status.reason.next) do
      add_prose(lines, buffer, advice(next_step), "TestmendRunning")
    end
    add_prose(lines, buffer, command.hint({ "retry", "log", "discard" }), "TestmendHint")
    return mark(buffer, row, { virt_lines = lines })
  end
  local label, highlight = status.message ~= "" and status.message or status.title, "TestmendRunning"
  if #run.fixes > 0 then
    label, highlight = #run.fixes > 1 and #run.fixes .. " fixes ready" or "Fix ready", "TestmendProof"
  elseif status.ending then
    local is_bad = vim.list_contains({ "failed", "rejected", "cancelled" }, status.ending)
    highlight = is_bad and "TestmendWarning" or "TestmendProof"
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
    for _, fix in ipairs(run.checking and { run.checking } or run.fixes) do
      draw_fix(run, fix)
    end
  end
end

---Where a fix is drawn: at its first change, or else at its test.
---@return {uri: string, line: integer}[]
local function places(fix)
  local changed = vim.iter(fix.files):map(function(file)
    return file.kind == "change"
        and file.edits[1]
        and { uri = file.uri, line = file.edits[#file.edits].range.start.line }
      or nil
  end)
  return vim.list_extend(changed:totable(), { fix.test })
end

local function visible_place(fix)
  return vim.iter(places(fix)):find(function(place)
    return buffers.is_visible(buffers.loaded(place.uri))
  end)
end

---@param fix testmend.Fix
---@return boolean
function M.is_in_sight(fix)
  return visible_place(fix) ~= nil
end

---@param fix testmend.Fix
---@return boolean
function M.is_at(fix)
  return vim.iter(places(fix)):any(function(place)
    return buffers.loaded(place.uri) == vim.api.nvim_get_current_buf() and place.line == vim.fn.line(".") - 1
  end)
end

---Scrolls just enough to show the whole of a fix. The cursor of the current window stays where it is, and in sight.
---@param fix testmend.Fix
function M.scroll_to(fix)
  local place = visible_place(fix)
  local window = place and vim.fn.bufwinid(buffers.loaded(place.uri))
  if not window then
    return
  end
  local is_current = window == vim.api.nvim_get_current_win()
  vim.api.nvim_win_call(window, function()
    local count, cursor, top = vim.fn.line("$"), vim.fn.line("."), vim.fn.line("w0")
    local line = math.min(place.line + 1, count)
    -- The lines of the fix hang below its own, and count as being above the next.
    local function fits(first, last)
      local rows = { start_row = first - 1, end_row = math.min(last + 2, count - 1) }
      return vim.api.nvim_win_text_height(0, rows).all + (last + 2 >= count and CARD_LINES or 0) <= vim.fn.winheight(0)
    end
    top = math.max(math.min(top, line - 1), line - vim.fn.winheight(0), 1)
    while top < line and not fits(top, line) do
      top = top + 1
    end
    if not is_current then
      vim.fn.winrestview({ topline = top, lnum = math.max(math.min(cursor, line), top) })
    elseif top <= cursor and (cursor <= line or fits(top, cursor)) then
      vim.fn.winrestview({ topline = top })
    end
  end)
end

---@param fix testmend.Fix
function M.go_to(fix)
  local place = places(fix)[1]
  if not place then
    return require("testmend.diff").open(fix)
  end
  local buffer = buffers.loaded(place.uri) or buffers.add(place.uri)
  vim.cmd("normal! m'")
  if vim.fn.win_gotoid(vim.fn.bufwinid(buffer)) == 0 then
    vim.bo[buffer].buflisted = true
    -- A terminal or a diff view keeps its window.
    vim.cmd((vim.bo.buftype == "" and "hide buffer " or "sbuffer ") .. buffer)
  end
  vim.api.nvim_win_set_cursor(0, { math.min(place.line + 1, vim.fn.line("$")), 0 })
  M.draw()
  M.scroll_to(fix)
end

local group = vim.api.nvim_create_augroup("testmend.view", {})
vim.api.nvim_create_autocmd("ColorScheme", { group = group, callback = define_highlights })
vim.api.nvim_create_autocmd("OptionSet", { group = group, pattern = "background", callback = define_highlights })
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
