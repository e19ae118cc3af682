-- retry.lua: failed -> waiting.
-- args     ids      fields of `failed`; those no longer there are passed over
-- Result   {count}
-- Refused  "type", "format"
--! include lib/failures
local refusal = unusable() or begin_writing()
if refusal then return refusal end
local count, is_idle = 0, call('ZCOUNT', K.heartbeats, now, '+inf') == 0
local function needs_start(entry)
  return is_idle and entry.problem.type == 'redirected'
end
for _, id in ipairs(args.ids) do
  if retry(id, needs_start) then count = count + 1 end
end
if count > 0 and call('EXISTS', K.feed_journal) == 1 then call('HSET', K.outputs, 'retried', 1) end
if is_idle and count > 0 then call('HSET', K.meta, 'retried', 1) end
if is_idle and count > 0 and call('EXISTS', K.after_start) == 1 then
  call('HSET', K.meta, 'log_in_again', 1)
end
return cjson.encode({ count = count })
