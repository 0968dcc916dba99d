local client = require("testmend.client")
local program = require("testmend.program")

-- Code actions and lenses take the same way to the server as :Testmend does.
local function execute(command, context)
  client.execute(vim.lsp.get_client_by_id(context.client_id), command.command, (command.arguments or {})[1])
end

local commands = {}
for _, name in ipairs(require("testmend.generated").commands) do
  commands[name] = execute
end

---@type vim.lsp.Config
return {
  cmd = { program.choose(), "lsp" },
  filetypes = { "python", "go", "rust", "javascript", "javascriptreact", "typescript", "typescriptreact" },
  root_dir = function(buffer, start)
    local path = vim.api.nvim_buf_get_name(buffer)
    if path == "" or path:find("^%a[%w+.-]+://") then
      return
    end
    local root = client.root_of(path)
    if not program.belongs_to_project(root) then
      return start(root)
    end
    vim.schedule(function()
      require("testmend.log").notify("The server lies in this project, so it was not started.", vim.log.levels.WARN)
    end)
  end,
  capabilities = {
    workspace = { workspaceEdit = { documentChanges = true } },
    experimental = {
      testmendPreview = true,
      testmendAccepted = true,
      testmendChecking = true,
      testmendStatus = true,
      testmendReason = true,
      testmendPermission = true,
      testmendChoice = true,
    },
  },
  -- Neovim flushes only one buffer's held-back changes before a request, and a run needs them all.
  flags = { debounce_text_changes = 0 },
  before_init = function(params, config)
    params.initializationOptions = params.initializationOptions or vim.tbl_get(config, "settings", "testmend")
  end,
  commands = commands,
  handlers = require("testmend.handlers").by_method,
  on_init = vim.schedule_wrap(client.tell_untold),
  on_exit = vim.schedule_wrap(require("testmend.handlers").exited),
}
