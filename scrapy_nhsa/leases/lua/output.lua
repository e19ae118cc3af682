-- output.lua: makes one live worker the writer of an output, which is a feed or the pipelines.
-- An output's record has:
--   owner    the worker that writes it
--   limit    once that is closing: the length of the journal at which it will stop
--   done     the length at which it was last closed without an error
--   opened   `opened` of `meta` at that time: a resumed run writes it again
-- args     worker, journal
--          names    the outputs that the worker writes together
--          closing  whether the worker is closing, and all its items are in the journal
--          release  to give them up: the length at which they are done, or -1
-- Result   a `Claim` of journal.py
-- Refused  "type", "format"
--! include lib/snapshot
--! include lib/journal
local refusal = unusable() or begin_writing()
if refusal then return refusal end
local run, opened = snapshot(), call('HGET', K.meta, 'opened') or nil
local length = run.journals[args.journal] or 0
local is_ending = run.drained or run.status == 'stopping'

local function record_of(name)
  return object(call('HGET', K.outputs, 'output:' .. name)) or {}
end

local function answer(claim)
  note_keys()
  return cjson.encode(claim)
end

if args.release then
  for _, name in ipairs(args.names) do
    if record_of(name).owner == args.worker then
      call('HSET', K.outputs, 'output:' .. name, cjson.encode({ done = args.release, opened = opened }))
    end
  end
  return answer({})
end
if not call('ZSCORE', K.heartbeats, args.worker) then return answer({}) end

local is_taken, is_done, is_covered = false, true, not is_ending
for _, name in ipairs(args.names) do
  local record = record_of(name)
  local is_live = record.owner and record.owner ~= args.worker
    and call('ZSCORE', K.heartbeats, record.owner)
  is_taken = is_taken or is_live
  is_done = is_done and record.opened == opened and (record.done or -1) >= length
  is_covered = is_covered and is_live and (record.limit or length) >= length
end
-- At the end of a run, the others wait for the owner, so that one is left if that dies.
if is_taken then return answer({ settled = args.closing and is_covered and true or false }) end
if is_done and (args.closing or is_ending) then return answer({ settled = args.closing }) end

for _, name in ipairs(args.names) do
  local record = { owner = args.worker, limit = args.closing and length or nil }
  call('HSET', K.outputs, 'output:' .. name, cjson.encode(record))
end
local doubtful, replaced, is_retried = {}, {}, call('HEXISTS', K.outputs, 'retried') == 1
if is_retried then doubtful, replaced = journal.retried_items(args.journal) end
return answer({
  doubtful = doubtful, replaced = replaced, is_retried = is_retried,
  granted = true, length = length, cursors = object(call('HGET', K.outputs, 'cursors')),
  is_late = call('HEXISTS', K.outputs, 'late:' .. args.journal) == 1,
})
