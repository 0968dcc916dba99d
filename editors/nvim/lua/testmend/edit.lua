-- Applies a fix to all of its buffers or to none. Neovim's own handler checks the version of the first file alone, never
-- checks version 0, and answers "applied" either way.
local buffers = require("testmend.buffers")
local log = require("testmend.log")
local text = require("testmend.text")

local M = {}

---@return string? reason why this change cannot land
local function obstacle(change, client)
  local uri = change.uri or change.textDocument.uri
  local name, buffer = buffers.short_name(uri), buffers.loaded(uri)
  if change.kind == "create" then
    local taken = vim.uv.fs_stat(vim.uri_to_fname(uri)) or (buffer and vim.bo[buffer].modified)
    return taken and name .. " exists already" or nil
  elseif not buffer then
    return nil
  elseif change.kind == "delete" then
    return vim.bo[buffer].modified and name .. " has unsaved changes" or nil
  elseif not vim.bo[buffer].modifiable then
    return name .. " is not modifiable"
  elseif not vim.lsp.buf_is_attached(buffer, client.id) then
    -- Now the server sees the buffer, and its second try will fit.
    vim.lsp.buf_attach_client(buffer, client.id)
    return name .. " is open in a buffer"
  elseif change.textDocument.version ~= vim.lsp.util.buf_versions[buffer] then
    return name .. " has changed"
  end
end

---Keeps the fix apart from the typing before and after it, also in Insert mode.
local function close_undo_step(buffer)
  vim.api.nvim_buf_call(buffer, function()
    vim.cmd("let &l:undolevels = &l:undolevels")
  end)
end

local function save(buffer)
  return pcall(vim.api.nvim_buf_call, buffer, function()
    vim.cmd("silent update ++p")
  end)
end

---@param params lsp.ApplyWorkspaceEditParams
---@param client vim.lsp.Client
---@return lsp.ApplyWorkspaceEditResult
function M.apply(params, client)
  local changes = params.edit.documentChanges or {}
  local created, obstacles = {}, {}
  for _, change in ipairs(changes) do
    if not (change.textDocument and created[change.textDocument.uri]) then
      obstacles[#obstacles + 1] = obstacle(change, client)
    end
    if change.kind == "create" then
      created[change.uri] = true
    end
  end
  if #obstacles > 0 then
    return { applied = false, failureReason = table.concat(obstacles, "; ") }
  end

  local may_save = require("testmend.options").get().save
  local touched = {}
  for _, change in ipairs(changes) do
    if change.kind == "delete" then
      vim.lsp.util.apply_workspace_edit({ documentChanges = { change } }, client.offset_encoding)
    elseif change.kind == "create" then
      local path = vim.uri_to_fname(change.uri)
      vim.fn.mkdir(vim.fs.dirname(path), "p")
      vim.fn.writefile({}, path)
    else
      local uri = change.textDocument.uri
      local buffer = buffers.loaded(uri) or buffers.add(uri)
      vim.fn.bufload(buffer)
      vim.bo[buffer].buflisted = true
      table.insert(touched, { buffer = buffer, uri = uri, was_clean = not vim.bo[buffer].modified })
      close_undo_step(buffer)
      if created[uri] and change.edits[1] then
        -- As a text edit, this would leave an empty line at the end.
        vim.api.nvim_buf_set_lines(buffer, 0, -1, false, text.lines(change.edits[1].newText))
      else
        vim.lsp.util.apply_text_edits(change.edits, buffer, client.offset_encoding)
      end
      close_undo_step(buffer)
    end
  end

  local unsaved = {}
  for _, each in ipairs(touched) do
    if not (may_save and each.was_clean and save(each.buffer)) then
      table.insert(unsaved, buffers.short_name(each.uri))
    end
  end
  local is_undo = params.label == require("testmend.generated").undo_label
  local saving = #unsaved == 0 and " and saved." or ". Not saved: " .. table.concat(unsaved, ", ") .. "."
  -- `u` reaches only the current buffer.
  local is_here = #changes == 1 and touched[1] and touched[1].buffer == vim.api.nvim_get_current_buf()
  local way_back = (is_undo or is_here) and "" or " :Testmend undo takes it back."
  log.notify((is_undo and "Fix undone" or "Fix applied") .. saving .. way_back)
  return { applied = true }
end

return M
