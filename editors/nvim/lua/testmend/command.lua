-- :Testmend, its completion and the <Plug> mappings, all from one table.
local M = {}

local function api()
  return require("testmend")
end

local function plain(name)
  return function()
    api()[name]()
  end
end

local function hinted(name)
  return function(hint)
    api()[name]({ hint = hint })
  end
end

local function answer(choice)
  return function()
    require("testmend.permission").answer(choice)
  end
end

---@type table<string, fun(hint: string?)>
local subcommands = {
  fix = hinted("fix"),
  fixall = hinted("fix_all"),
  update = hinted("update_test"),
  retry = hinted("retry"),
  run = plain("run"),
  verify = function(base)
    api().verify({ base = base })
  end,
  accept = plain("accept"),
  acceptall = plain("accept_all"),
  discard = plain("discard"),
  other = plain("other"),
  undo = plain("undo"),
  next = plain("next"),
  previous = plain("previous"),
  cancel = plain("cancel"),
  diff = plain("diff"),
  report = plain("report"),
  model = function()
    require("testmend.model").choose()
  end,
  deny = function()
    local waiting = not require("testmend.permission").is_waiting() and require("testmend.model").waiting_run()
    if waiting then
      require("testmend.model").answer(waiting, nil)
    else
      answer("Deny")()
    end
  end,
  allow = function()
    if require("testmend.permission").is_waiting() or not api().allow_and_retry() then
      answer("Allow once")()
    end
  end,
  always = answer("Always allow"),
  permission = function()
    require("testmend.permission").show()
  end,
  log = function()
    require("testmend.log").open()
  end,
  restart = function()
    require("testmend.client").restart()
  end,
}

local function plug(name)
  return ("<Plug>(testmend-%s)"):format(name)
end

local function names_starting(prefix)
  local names = vim.tbl_filter(function(name)
    return vim.startswith(name, prefix)
  end, vim.tbl_keys(subcommands))
  table.sort(names)
  return names
end

---Says how to reach these subcommands, with the user's own keys where they have mapped some.
---@param names string[]
---@return string
function M.hint(names)
  local keys = {}
  for _, mapping in ipairs(vim.api.nvim_get_keymap("n")) do
    keys[mapping.rhs or ""] = mapping.lhs:gsub(" ", "<Space>")
  end
  local choices = vim.tbl_map(function(name)
    return keys[plug(name)] and ("%s (%s)"):format(name, keys[plug(name)]) or name
  end, names)
  return ":Testmend " .. table.concat(choices, " | ")
end

function M.define()
  vim.api.nvim_create_user_command("Testmend", function(call)
    local name, hint = call.args:match("^(%S*)%s*(.*)$")
    local subcommand = subcommands[name == "" and "fix" or name]
    if subcommand then
      subcommand(hint ~= "" and hint or nil)
    else
      local message = "testmend: `%s` is not a subcommand. Use one of: %s"
      vim.notify(message:format(name, table.concat(names_starting(""), ", ")), vim.log.levels.ERROR)
    end
  end, {
    nargs = "*",
    desc = "Fix failing tests",
    complete = function(prefix, line, column)
      return line:sub(1, column):find("Test%a*%s+%S+%s") and {} or names_starting(prefix)
    end,
  })
  for name in pairs(subcommands) do
    vim.keymap.set("n", plug(name), "<Cmd>Testmend " .. name .. "<CR>", { desc = "testmend: " .. name })
  end
end

return M
