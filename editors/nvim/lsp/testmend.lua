local client = require("testmend.client")

-- Code actions and lenses take the same way to the server as :Testmend does.
local function execute(command, context)
  client.execute(vim.lsp.get_client_by_id(context.client_id), command.command, (command.arguments or {})[1])
end

---@type vim.lsp.Config
return {
  cmd = { "testmend", "lsp" },
  filetypes = { "python", "go", "rust", "javascript", "javascriptreact", "typescript", "typescriptreact" },
  root_dir = function(buffer, start)
    local path = vim.api.nvim_buf_get_name(buffer)
    if path ~= "" and not path:find("^%a[%w+.-]*://") then
      start(client.root_of(path))
    end
  end,
  capabilities = {
    workspace = { workspaceEdit = { documentChanges = true } },
    experimental = {
      testmendPreview = true,
      testmendChecking = true,
      testmendStatus = true,
      testmendPermission = true,
    },
  },
  -- Neovim flushes only one buffer's held-back changes before a request, and a run needs them all.
  flags = { debounce_text_changes = 0 },
  before_init = function(params, config)
    params.initializationOptions = params.initializationOptions or vim.tbl_get(config, "settings", "testmend")
  end,
  commands = {
    ["testmend.fix"] = execute,
    ["testmend.run"] = execute,
    ["testmend.updateTest"] = execute,
    ["testmend.apply"] = execute,
  },
  handlers = require("testmend.handlers").by_method,
  on_exit = vim.schedule_wrap(require("testmend.handlers").exited),
}
