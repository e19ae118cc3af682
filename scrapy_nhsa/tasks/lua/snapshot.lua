#!lua flags=no-writes
-- snapshot.lua: the queue and its workers at one moment, and the tries of the last seconds.
-- KEYS[1..3]  the lists for high, normal and low priority
-- KEYS[4..6]  leases, recovered, retry_tasks
-- KEYS[7..10] dead_letter_tasks, heartbeats, workers, recent
-- ARGV[1]     seconds to sum up, 3600 at most
-- Result      JSON, as `TaskQueue.snapshot` reads it
local call = redis.call
local clock = call('TIME')
local now = tonumber(clock[1])
local seen = {
  queued = { high = call('LLEN', KEYS[1]), normal = call('LLEN', KEYS[2]), low = call('LLEN', KEYS[3]) },
  retrying = call('ZCARD', KEYS[6]), dead_letters = call('LLEN', KEYS[7]),
  completed = 0, failed = 0, retried = 0, seconds_spent = 0, members = {},
}

local function queued(entry)
  if seen.queued[entry.lane] then seen.queued[entry.lane] = seen.queued[entry.lane] + 1 end
end

local function entries(texts, visit)
  for _, text in ipairs(texts) do
    local ok, entry = pcall(cjson.decode, text)
    if ok and type(entry) == 'table' then visit(entry) end
  end
end

local now_ms = now * 1000 + math.floor(clock[2] / 1000)
for _, id in ipairs(call('ZRANGEBYSCORE', KEYS[8], now_ms, '+inf')) do
  seen.members[id] = cjson.decode(call('HGET', KEYS[9], id) or '{}')
  seen.members[id].held = 0
end
entries(call('HVALS', KEYS[4]), function(lease) -- A dead worker's tasks are waiting again.
  local member = seen.members[lease.worker]
  if member then member.held = member.held + 1 else queued(lease) end
end)
entries(call('ZRANGE', KEYS[5], 0, -1), queued)

for second = now - tonumber(ARGV[1]) + 1, now do
  local counts = cjson.decode(call('HGET', KEYS[10], second % 3600) or '{}')
  if counts.at == second then
    seen.completed, seen.failed = seen.completed + counts.completed, seen.failed + counts.failed
    seen.retried = seen.retried + counts.retrying
    seen.seconds_spent = seen.seconds_spent + counts.seconds
  end
end
return cjson.encode(seen)
