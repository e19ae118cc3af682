-- census.lua: who holds how many leases, and what waits in each lane, at one moment.
-- It reads every lease. Those of a worker whose heartbeat has run out count as waiting.
-- args     lanes
-- Result   a `Census` of replies.py
-- Refused  "type", "format"
--! include lib/workers
local refusal = unusable() or unusable_lane()
if refusal then return refusal end
local workers, waiting = {}, {}
for name, lane in pairs(lanes) do waiting[name] = call(lane.kind.size, lane.key) end
waiting.url_queue = waiting.url_queue + call('ZCARD', K.host_queues)
for _, id in ipairs(call('ZRANGEBYSCORE', K.heartbeats, now, '+inf')) do
  workers[id] = worker_record(id)
  workers[id].held = 0
end

local function count(texts)
  for _, text in ipairs(texts) do
    local entry = entry_in(text) or {}
    local worker = workers[entry.worker]
    if worker then
      worker.held = worker.held + 1
    elseif waiting[entry.lane] then
      waiting[entry.lane] = waiting[entry.lane] + 1
    end
  end
end
count(call('HVALS', K.leases))
count(call('ZRANGE', K.recovered, 0, -1))
return cjson.encode({ workers = workers, waiting = waiting, delayed = call('ZCARD', K.delayed) })
