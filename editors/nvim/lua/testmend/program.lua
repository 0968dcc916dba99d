-- Finds the server where its installers put it. Opening a project must run none of its code, so nothing is asked of
-- npm or the like, which read a project's settings, and a binary inside the project does not count.
local M = {}

---@class testmend.Machine
---@field system "linux"|"darwin"|"win32"
---@field arch string as npm spells it
---@field home string
---@field env table<string, string?>

---@class testmend.Program
---@field path string
---@field source string where it was found, to follow the word "from"

---@return testmend.Machine
local function this_machine()
  local arch = vim.uv.os_uname().machine:lower()
  return {
    system = vim.fn.has("win32") == 1 and "win32" or vim.fn.has("mac") == 1 and "darwin" or "linux",
    arch = (arch == "aarch64" or arch == "arm64") and "arm64" or "x64",
    home = vim.uv.os_homedir() or "",
    env = vim.env,
  }
end

---@param machine testmend.Machine
---@return string? folder the `prefix` of the user's own .npmrc
local function npm_prefix(machine)
  local file = machine.home .. "/.npmrc"
  local prefix = vim.iter(vim.fn.filereadable(file) == 1 and vim.fn.readfile(file) or {}):map(function(line)
    return line:match('^%s*prefix%s*=%s*"?(.-)"?%s*$')
  end)
  local last = prefix:last()
  return last and vim.fs.normalize(last:gsub("%${([%w_]+)}", machine.env), { expand_env = false })
end

---@param machine testmend.Machine
---@return {folder: string, source: string}[]
local function places(machine)
  local env, is_windows, all = machine.env, machine.system == "win32", {}
  local function add(source, folder, below)
    -- A relative folder would be looked up in the project.
    if folder and (folder:find("^/") or (is_windows and (folder:find("^%a:[/\\]") or folder:find("^\\\\")))) then
      table.insert(all, { folder = vim.fs.normalize(folder .. (below or ""), { expand_env = false }), source = source })
    end
  end

  for folder in vim.gsplit(env.PATH or "", is_windows and ";" or ":", { plain = true }) do
    add("PATH", folder:match('^"(.*)"$') or folder)
  end
  add("pipx's folder", env.PIPX_BIN_DIR)
  add("uv's folder", env.UV_TOOL_BIN_DIR)
  add("uv's folder", env.XDG_BIN_HOME)
  add("uv's folder", env.XDG_DATA_HOME, "/../bin")
  add("the folder of pipx and uv", machine.home, "/.local/bin")
  add("cargo's folder", env.CARGO_INSTALL_ROOT, "/bin")
  add("cargo's folder", env.CARGO_HOME or machine.home .. "/.cargo", "/bin")
  local prefix = env.npm_config_prefix or env.NPM_CONFIG_PREFIX or npm_prefix(machine)
  add("npm's global folder", prefix, is_windows and "" or "/bin")
  if is_windows then
    add("npm's global folder", env.APPDATA, "/npm")
  elseif machine.system == "darwin" then
    -- An editor that is started from the Dock has neither on its PATH.
    add("npm's global folder", "/opt/homebrew/bin")
    add("npm's global folder", "/usr/local/bin")
  end
  return all
end

---npm puts only a launcher into the folder, which needs Node and on Windows a shell. Its binary lies nearby.
---@param folder string
---@param machine testmend.Machine
---@return string[]
local function candidates(folder, machine)
  local is_windows = machine.system == "win32"
  local name = is_windows and "testmend.exe" or "testmend"
  local modules = is_windows and folder .. "/node_modules" or vim.fs.dirname(folder) .. "/lib/node_modules"
  local packaged = ("/@testmend/%s-%s/%s"):format(machine.system, machine.arch, name)
  return { modules .. "/testmend/node_modules" .. packaged, modules .. packaged, folder .. "/" .. name }
end

---@param path string
---@param folder string
---@return boolean
local function lies_in(path, folder)
  local function real(each)
    return vim.uv.fs_realpath(each) or each
  end
  -- A link counts both where it is and where it leads.
  local place = vim.fs.joinpath(real(vim.fs.dirname(path)), vim.fs.basename(path))
  return (vim.fs.relpath(real(folder), place) or vim.fs.relpath(real(folder), real(path))) ~= nil
end

---The home folder and those above it hold the installers' folders, and are not projects.
---@param path string
---@param roots string[]
---@param home string
---@return boolean
local function is_in_project(path, roots, home)
  return vim.iter(roots):any(function(root)
    return lies_in(path, root) and not lies_in(home, root)
  end)
end

---@param root string? another project than that of the current folder
---@return string[]
local function open_projects(root)
  local cwd = vim.fn.getcwd()
  return { cwd, require("testmend.client").root_of(cwd), root }
end

---@param roots string[] the projects that are open
---@param machine testmend.Machine
---@return testmend.Program?
function M.find(roots, machine)
  for _, place in ipairs(places(machine)) do
    for _, path in ipairs(candidates(place.folder, machine)) do
      if vim.fn.executable(path) == 1 and not is_in_project(path, roots, machine.home) then
        return { path = path, source = place.source }
      end
    end
  end
end

---@type testmend.Program?
local chosen

---@return string program what to start unless the user names another
function M.choose()
  local machine, file = this_machine(), vim.api.nvim_buf_get_name(0)
  local root = vim.bo.buftype == "" and file ~= "" and require("testmend.client").root_of(file) or nil
  -- The bare name finds a server that is installed later, but it must not lead to one that was just passed over.
  local absent = vim.fn.executable("testmend") == 0 and "testmend" or machine.home .. "/.local/bin/testmend"
  chosen = M.find(open_projects(root), machine) or { path = absent, source = "PATH" }
  return chosen.path
end

---@return testmend.Program? program nil if the user has named their own
function M.in_use()
  local cmd = vim.lsp.config.testmend.cmd
  return type(cmd) == "table" and chosen and cmd[1] == chosen.path and chosen or nil
end

---The server is chosen once, and a project that is opened later may turn out to hold it.
---@param root string?
---@return boolean
function M.belongs_to_project(root)
  local program = M.in_use()
  local path = program and vim.fn.exepath(program.path) or ""
  return path ~= "" and is_in_project(path, open_projects(root), this_machine().home)
end

return M
