-- Finds, starts and calls the server.
local log = require("testmend.log")

local M = {}

M.INSTALL = "Run `cargo install --locked --path server` in testmend's repository, "
  .. "or give the binary's place: vim.lsp.config('testmend', { cmd = { '/path/to/testmend', 'lsp' } })"

local MOST_UNTOLD = 20
local untold = {}

local MANIFESTS = { "testmend.toml", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml", "package.json" }

---@param path string
---@return string
function M.root_of(path)
  local cwd = vim.fn.getcwd()
  return vim.fs.root(path, ".git")
    or (cwd ~= vim.uv.os_homedir() and cwd ~= "/" and vim.fs.relpath(cwd, path) and cwd)
    or vim.fs.root(path, MANIFESTS)
    or vim.fs.dirname(path)
end

---@return string? program the server's program, if it cannot be run
function M.missing_program()
  local cmd = vim.lsp.config.testmend.cmd
  return type(cmd) == "table" and vim.fn.executable(cmd[1]) == 0 and cmd[1] or nil
end

---@param filetype string
---@return boolean checked
function M.warn_if_missing(filetype)
  local supported = vim.list_contains(vim.lsp.config.testmend.filetypes or { filetype }, filetype)
  if supported and M.missing_program() then
    vim.schedule(function()
      log.notify("The server was not found. See :checkhealth testmend", vim.log.levels.WARN)
    end)
  end
  return supported
end

---@param client vim.lsp.Client
---@param buffer integer
function M.attach(client, buffer)
  if not vim.lsp.buf_is_attached(buffer, client.id) then
    vim.lsp.buf_attach_client(buffer, client.id)
  end
end

---Calls back with the client for a file or folder of any language, which is started if need be.
---@param path string
---@param callback fun(client: vim.lsp.Client)
function M.with_client(path, callback)
  local missing = M.missing_program()
  if missing then
    return vim.notify(("testmend: `%s` was not found. %s"):format(missing, M.INSTALL), vim.log.levels.ERROR)
  end
  local buffer = require("testmend.buffers").loaded(vim.uri_from_fname(path))
  local client = buffer and vim.lsp.get_clients({ name = "testmend", bufnr = buffer })[1]
  if not client then
    local config = vim.tbl_extend("force", vim.deepcopy(vim.lsp.config.testmend), { root_dir = M.root_of(path) })
    client = vim.lsp.get_client_by_id(vim.lsp.start(config, { bufnr = buffer, attach = buffer ~= nil }) or -1)
  end
  local function when_ready()
    if client and client.initialized then
      callback(client)
    elseif client and not client:is_stopped() then
      vim.defer_fn(when_ready, 20)
    end
  end
  when_ready()
end

---@param client vim.lsp.Client
---@param method string
---@param params table
---@param callback? fun(result: any)
function M.request(client, method, params, callback)
  -- A test may read any file, so the server must know every unsaved one, whatever its language.
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1, bufmodified = 1 })) do
    if vim.bo[info.bufnr].buftype == "" and info.name ~= "" and vim.fs.relpath(client.root_dir or "/", info.name) then
      M.attach(client, info.bufnr)
    end
  end
  client:request(method, params, function(failure, result)
    if failure then
      log.notify(failure.message, vim.log.levels.WARN)
    elseif callback then
      callback(result)
    end
  end)
end

---Tells of the user's own test run. A server that has not started yet is told when it does.
---@param path string where the tests ran
---@param observed testmend.lsp.Observed
function M.observe(path, observed)
  local told = false
  for _, client in ipairs(vim.lsp.get_clients({ name = "testmend" })) do
    local root = client.root_dir or "/"
    if vim.fs.relpath(root, path) or vim.fs.relpath(path, root) then
      told = client:notify("testmend/observed", observed)
    end
  end
  if not told then
    table.insert(untold, { path, observed })
    untold = vim.list_slice(untold, math.max(#untold - MOST_UNTOLD + 1, 1))
  end
end

function M.tell_untold()
  local waiting = untold
  untold = {}
  for _, each in ipairs(waiting) do
    M.observe(each[1], each[2])
  end
end

---@param client vim.lsp.Client
---@param command string
---@param argument testmend.lsp.Argument?
function M.execute(client, command, argument)
  local arguments = argument and next(argument) and { argument } or {}
  M.request(client, "workspace/executeCommand", { command = command, arguments = arguments })
end

function M.restart()
  local clients = vim.lsp.get_clients({ name = "testmend" })
  for _, client in ipairs(clients) do
    client:stop(true)
  end
  vim.wait(2000, function()
    return not vim.iter(clients):any(function(client)
      return vim.lsp.get_client_by_id(client.id) ~= nil
    end)
  end)
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1, buflisted = 1 })) do
    local options = vim.bo[info.bufnr]
    local supported = vim.list_contains(vim.lsp.config.testmend.filetypes or { options.filetype }, options.filetype)
    if supported and options.buftype == "" and info.name ~= "" then
      M.with_client(info.name, function() end)
    end
  end
end

return M
