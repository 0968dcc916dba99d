if vim.g.loaded_testmend then
  return
end
vim.g.loaded_testmend = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("testmend needs Neovim 0.11 or later.", vim.log.levels.ERROR)
  return
end

require("testmend.command").define()

if require("testmend.options").get().terminal then
  require("testmend.terminal").watch()
end

if require("testmend.options").get().attach then
  vim.lsp.enable("testmend")
  vim.api.nvim_create_autocmd("FileType", {
    group = vim.api.nvim_create_augroup("testmend", {}),
    desc = "Say once that the server is missing, which Neovim only logs",
    callback = function(event)
      return require("testmend.client").warn_if_missing(event.match)
    end,
  })
end
