-- steer.lua: what an operator would otherwise write into `state` by hand.
-- args     action   "pause", "resume" or "stop"
-- Result   {}
-- Refused  "type", "format", "absent"
--! include lib/base
local refusal = unusable() or begin_writing()
if refusal then return refusal end
if call('EXISTS', K.state) == 0 then return cjson.encode({ refused = 'absent', key = K.state }) end
if args.action == 'pause' then
  call('HSET', K.state, 'paused', 1)
else
  call('HDEL', K.state, 'paused') -- A stop ends the pause too.
end
if args.action == 'stop' and call('ZCOUNT', K.heartbeats, now, '+inf') > 0 then
  call('HSET', K.state, 'status', 'stopping')
end
return '{}'
