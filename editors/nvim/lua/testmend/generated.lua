-- Made from the server's source by `UPDATE_DOCS=1 cargo test clients`. Do not edit it.

---@class testmend.lsp.Preview
---@field run string
---@field summary string
---@field proof string
---@field warnings string[]
---@field tests string[]
---@field files testmend.lsp.PreviewFile[]
---@field fixes testmend.lsp.PreviewFix[]

---@class testmend.lsp.PreviewFile
---@field uri string
---@field version integer | nil
---@field kind testmend.lsp.ChangeKind
---@field edits lsp.TextEdit[]

---@alias testmend.lsp.ChangeKind "change" | "create" | "delete"

---@class testmend.lsp.PreviewFix
---@field number integer
---@field total integer
---@field name string
---@field cause string
---@field proof string
---@field warnings string[]
---@field files testmend.lsp.PreviewFile[]
---@field test testmend.lsp.TestPlace | nil
---@field hasOther boolean
---@field isAccepted boolean

---@class testmend.lsp.TestPlace
---@field uri string
---@field line integer

---@class testmend.lsp.Checking
---@field run string
---@field files testmend.lsp.PreviewFile[]

---@class testmend.lsp.Status
---@field run string
---@field command testmend.lsp.Purpose
---@field title string
---@field uri string | nil
---@field test string | nil
---@field line integer | nil
---@field turn integer
---@field message string
---@field ending string | nil
---@field results testmend.lsp.TestResult[]
---@field reason testmend.lsp.Reason | nil

---@alias testmend.lsp.Purpose "fix" | "run" | "updateTest" | "verify"

---@class testmend.lsp.TestResult
---@field id string
---@field uri string
---@field line integer | nil
---@field status testmend.lsp.Standing
---@field message string

---@alias testmend.lsp.Standing "passed" | "failed" | "skipped" | "unknown"

---@class testmend.lsp.Reason
---@field text string
---@field detail string
---@field next testmend.lsp.NextStep[]

---@alias testmend.lsp.NextStep { step: "choose_model" } | { step: "check_model" } | { step: "hint" } | { step: "update_test" } | { step: "fix_all" } | { step: "raise", setting: string } | { step: "allow", rule: string }

---@class testmend.lsp.TraceText
---@field run string
---@field text string

---@class testmend.lsp.Permission
---@field run string
---@field kind testmend.lsp.Kind
---@field subject string
---@field rules string[]
---@field question string

---@alias testmend.lsp.Kind "bash" | "external_directory" | "edit_tests" | "secrets" | "writable" | "network" | "unconfined"

---@class testmend.lsp.ListedTest
---@field id string
---@field name string
---@field range lsp.Range
---@field status testmend.lsp.Standing
---@field message string

---@class testmend.lsp.Diff
---@field run string
---@field diff string
---@field files testmend.lsp.DiffFile[]

---@class testmend.lsp.DiffFile
---@field uri string
---@field before string | nil
---@field after string | nil

---@class testmend.lsp.Model
---@field name string
---@field readsHints boolean

---@class testmend.lsp.ChooseModel
---@field run string
---@field why string
---@field offers testmend.lsp.Offer[]

---@class testmend.lsp.Offer
---@field model string
---@field destination string

---@class testmend.lsp.Chat
---@field id integer
---@field request testmend.lsp.ChatRequest

---@class testmend.lsp.ChatRequest
---@field model string
---@field system string
---@field tools testmend.lsp.ChatTool[]
---@field messages testmend.lsp.ChatMessage[]

---@class testmend.lsp.ChatTool
---@field name string
---@field description string
---@field schema lsp.LSPObject

---@alias testmend.lsp.ChatMessage { role: "user", text: string } | { role: "assistant", text: string, calls: testmend.lsp.ChatCall[] } | { role: "tool", results: testmend.lsp.ChatResult[] }

---@class testmend.lsp.ChatCall
---@field id string
---@field name string
---@field arguments lsp.LSPObject

---@class testmend.lsp.ChatResult
---@field id string
---@field text string

---@class testmend.lsp.Argument
---@field uri? string | nil
---@field test? string | nil
---@field line? integer | nil
---@field changed? boolean
---@field hint? string | nil
---@field run? string | nil
---@field fixes? integer[]
---@field allow? string[]
---@field base? string | nil

---@class testmend.lsp.Observed
---@field folder? string | nil
---@field output? string
---@field results? testmend.lsp.ObservedResult[]

---@class testmend.lsp.ObservedResult
---@field uri string
---@field line integer
---@field status testmend.lsp.Standing
---@field message? string

---@class testmend.lsp.EditorModel
---@field id string
---@field vendor string
---@field maxInputTokens? integer | nil

---@class testmend.lsp.ChatReply
---@field text? string
---@field calls? testmend.lsp.ChatCall[]
---@field error? testmend.lsp.ChatError | nil

---@class testmend.lsp.ChatError
---@field code? string
---@field message string

---@class testmend.lsp.ChatId
---@field id integer

return {
  undo_label = "Undo fix",
  commands = {
    "testmend.fix",
    "testmend.run",
    "testmend.updateTest",
    "testmend.verify",
    "testmend.cancel",
    "testmend.apply",
    "testmend.discard",
    "testmend.retry",
    "testmend.switch",
    "testmend.undo",
    "testmend.showRun",
  },
}
