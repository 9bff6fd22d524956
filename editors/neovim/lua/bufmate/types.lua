---@meta
-- The shapes of docs/protocol.md.

---@alias bufmate.Decision 'once'|'edits'|'chat'|'always'|'all'|'deny'

---@alias bufmate.ChatAction 'open'|'stop'|'accept'|'discard'|'adapt'

---@class bufmate.Context
---@field uri? string
---@field selection? lsp.Range
---@field diagnostics? lsp.Diagnostic[]

---@class bufmate.Attached
---@field context? string
---@field files string[]
---@field images? string[]

---@class bufmate.Event
---@field attached? bufmate.Attached
---@field canContinue? boolean
---@field type string
---@field chatId? string
---@field [string] any

---@class bufmate.Approval
---@field approvalId string
---@field chatId string
---@field kind 'edit'|'command'|'wait'|'question'|'other'
---@field tool string `Draft` for the review of a draft
---@field title string
---@field detail string
---@field risk 'low'|'medium'|'high'
---@field reason string
---@field choices { decision: bufmate.Decision, label: string, rule?: string }[]
---@field files? bufmate.FileChange[] in place of `path`, `oldText` and `newText`
---@field options? string[]
---@field path? string
---@field oldText? string
---@field newText? string
---@field results? bufmate.CommandResult[]
---@field notes? string[]
---@field summary? string the agent's last message
---@field otherCommands? string[] what ran in a draft and is no check
---@field canKeepChecks? boolean
---@field inAnyChat? boolean
---@field has_rejected_hunks? boolean set by the plugin
---@field extent? 'whole'|'folded' set by the plugin: how much the chat shows of a draft, if not as much as fits
---@field shows_commands? boolean set by the plugin: `otherCommands` are unfolded

---@class bufmate.CommandResult
---@field command string
---@field outcome string
---@field ok boolean
---@field outdated? string why it may not hold for the text that would land
---@field lastLines? string
---@field output? string the file that holds its whole output
---@field running? boolean

---@class bufmate.FileChange
---@field path string
---@field change 'edit'|'create'|'delete'|'move'
---@field newPath? string
---@field added? integer lines
---@field removed? integer lines
---@field oldText? string
---@field newText? string

---@class bufmate.Task
---@field id string
---@field kind 'command'|'agent'
---@field title string

---@class bufmate.Hunk
---@field id string
---@field uri string
---@field state 'proposed'|'landed'
---@field startLine integer
---@field lineCount integer
---@field oldText string
---@field newText string
---@field mixed boolean
---@field approvalId? string

---@class bufmate.ChatSummary
---@field chatId string
---@field title string
---@field updated string
---@field state 'running'|'waiting'|'draft'|'failed'|'idle'
---@field summary string
---@field tries string[]
---@field actions bufmate.ChatAction[]

---@class bufmate.Completions
---@field replace string
---@field items { label: string, detail?: string }[]
