-- The choice of a model, for a run that waits after the search found no fix. It opens only when the user asks.
local log = require("testmend.log")
local runs = require("testmend.runs")
local text = require("testmend.text")

local M = {}

local NEVER = { model = "builtin", destination = "Keeps to the search, and does not ask again." }

---Neovim runs each request of the server in a coroutine, which waits here for the answer.
---@param question testmend.lsp.ChooseModel
---@param client vim.lsp.Client
---@return string?
function M.ask(question, client)
  runs.get(question.run, client).choice = { question = question, thread = coroutine.running() }
  require("testmend.view").draw()
  log.notify(question.why .. " :Testmend model goes on with a language model.")
  return coroutine.yield()
end

---@param run testmend.Run
---@param model string? none for not now
function M.answer(run, model)
  local choice = run.choice
  run.choice = nil
  if choice then
    coroutine.resume(choice.thread, model)
    require("testmend.view").draw()
  end
end

---@return testmend.Run?
function M.waiting_run()
  return runs.nearest(function(run)
    return run.choice
  end)
end

function M.choose()
  local run = M.waiting_run()
  if not run then
    return log.notify("No run is waiting for a model. To set one, see :help testmend-model")
  end
  vim.ui.select(vim.list_extend(vim.list_slice(run.choice.question.offers), { NEVER }), {
    prompt = "Go on with (remembered for all projects):",
    format_item = function(offer)
      return table.concat(text.lines(("%s: %s"):format(offer.model, offer.destination)), " ")
    end,
  }, function(offer)
    if offer then
      M.answer(run, offer.model)
    end
  end)
end

return M
