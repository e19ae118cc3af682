-- renew.lua: keeps a worker's leases while its event loop is busy, and records a stall.
-- args     worker, lease_ms, lanes
--          stall    a `Stall` of ops.py; absent if the worker is moving
-- Result   {"alive": false} if the worker has been removed or flushed
--! include lib/heartbeat
--! include lib/workers
local outage = begin_writing()
if outage then return outage end
if not call('ZSCORE', K.heartbeats, args.worker) then return cjson.encode({ alive = false }) end

local field, stall = 'stalled:' .. args.worker, args.stall
if not stall then
  call('HDEL', K.meta, field)
elseif call('HSET', K.meta, field, stall.problem.message) == 1 or stall.give_up then
  report(stall.problem)
end
if stall and stall.give_up then
  remove_worker(args.worker, true)
  return cjson.encode({ alive = false })
end
beat()
note_keys()
return cjson.encode({ alive = true })
