-- Passes what terminal buffers and :make print to the server, which marks the tests that failed. Nothing is run.
local M = {}

local PAUSE_MS = 500
local MOST_LINES = 5000

local diff = vim.text.diff or vim.diff

local function pass(folder, lines)
  local observed = { folder = vim.uri_from_fname(folder), output = table.concat(lines, "\n") }
  require("testmend.client").observe(folder, observed)
end

---A terminal breaks a long line at its width, and does not say that it did.
local function unwrapped(lines, width)
  local whole, goes_on = {}, false
  for _, line in ipairs(lines) do
    if goes_on then
      whole[#whole] = whole[#whole] .. line
    else
      table.insert(whole, line)
    end
    local is_rule = vim.fn.match(line, [[\v(.)\1{2}$]]) >= 0
    goes_on = vim.api.nvim_strwidth(line) == width and not is_rule
  end
  return whole
end

---The shell may have changed its folder since the terminal opened.
local function folder_of(buffer)
  local pid = vim.b[buffer].terminal_job_pid
  local first = vim.api.nvim_buf_get_name(buffer):match("^term://(.-)//%d+:")
  return pid and vim.uv.fs_readlink(("/proc/%d/cwd"):format(pid))
    or (first and vim.fs.normalize(first))
    or vim.fn.getcwd()
end

---A terminal redraws and scrolls its lines, so what is new is found by comparing them with those last seen.
local function follow(buffer)
  local timer, seen, width = assert(vim.uv.new_timer()), "", nil
  local function look()
    if not vim.api.nvim_buf_is_loaded(buffer) then
      return
    end
    local lines = vim.api.nvim_buf_get_lines(buffer, -MOST_LINES, -1, false)
    local before, old_width = seen, width
    seen = table.concat(lines, "\n"):gsub("\n*$", "\n", 1)
    local buffers = require("testmend.buffers")
    width = buffers.is_visible(buffer) and buffers.text_width(buffer) or width
    local first_new = vim.iter(diff(before, seen, { result_type = "indices" })):find(function(hunk)
      return hunk[4] > 0
    end)
    -- A new width rewrites old output, whose failures may have been fixed since.
    if first_new and (width == old_width or not old_width or vim.startswith(seen, before:sub(1, -200))) then
      pass(folder_of(buffer), unwrapped(vim.list_slice(lines, first_new[3]), width))
    end
  end
  vim.api.nvim_buf_attach(buffer, false, {
    on_lines = function()
      timer:start(PAUSE_MS, 0, vim.schedule_wrap(look))
    end,
    on_detach = function()
      timer:close()
    end,
  })
end

---'errorformat' drops most lines, so the whole output is read from the file that :make fills, before it deletes that.
local function watch_make(group)
  local file
  vim.api.nvim_create_autocmd("QuickFixCmdPre", {
    group = group,
    pattern = { "make", "lmake" },
    callback = function()
      if vim.o.makeef == "" then
        file = vim.fn.tempname()
        vim.o.makeef = file
      end
    end,
  })
  vim.api.nvim_create_autocmd("QuickFixCmdPost", {
    group = group,
    pattern = { "make", "lmake" },
    callback = function()
      if vim.fn.filereadable(vim.o.makeef) == 1 then
        pass(vim.fn.getcwd(), vim.fn.readfile(vim.o.makeef, "", -MOST_LINES))
      end
      if vim.o.makeef == file then
        vim.o.makeef = ""
      end
    end,
  })
end

function M.watch()
  local group = vim.api.nvim_create_augroup("testmend.terminal", {})
  vim.api.nvim_create_autocmd("TermOpen", {
    group = group,
    callback = function(event)
      follow(event.buf)
    end,
  })
  watch_make(group)
end

return M
