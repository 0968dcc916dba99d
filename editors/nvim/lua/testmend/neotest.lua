-- A consumer for neotest: the tests that fail there are marked, and can be fixed from the code actions.

---@param neotest table neotest's client
return function(neotest)
  local last_failed
  neotest.listeners.results = function(adapter, results, is_partial)
    local observed = {}
    for id, result in pairs(is_partial and {} or results) do
      local position = neotest:get_position(id, { adapter = adapter })
      -- A case of a table has no lines of its own.
      local test = position and position:data().type == "test" and position:data()
      local range = test and position:closest_value_for("range")
      if range then
        local message = vim.tbl_get(result, "errors", 1, "message") or ""
        table.insert(
          observed,
          { uri = vim.uri_from_fname(test.path), line = range[1], status = result.status, message = message }
        )
        last_failed = result.status == "failed" and { path = test.path, line = range[1] + 1 } or last_failed
      end
    end
    vim.schedule(function()
      if observed[1] then
        require("testmend.client").observe(vim.uri_to_fname(observed[1].uri), { results = observed })
      end
    end)
  end
  return {
    fix = function()
      require("testmend").fix(last_failed)
    end,
  }
end
