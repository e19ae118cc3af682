#!lua
-- offer.lua: stored -> waiting. Pushes each task that Redis does not have, so it may be repeated.
-- KEYS[1..3]  the lists for high, normal and low priority
-- KEYS[4..6]  the other places of a message: leases, recovered, retry_tasks
-- KEYS[7..]   task_status:{id} of each task
-- ARGV        for each task: its list (1..3), its revision, its message, its cache entry
-- Result      how many were pushed
--! include cache
local PLACES = 6
local empty = redis.call('EXISTS', unpack(KEYS, 1, PLACES)) == 0
local pushed = 0
for i = 1, #KEYS - PLACES do
  local list, revision, message, entry = unpack(ARGV, 4 * i - 3, 4 * i)
  local known = cached(KEYS[PLACES + i])
  local missing = not known or empty
  if known and FINAL[known.status] then -- Ended meanwhile, unless it has been requeued since.
    missing = known.revision < tonumber(revision)
  end
  if missing then
    redis.call('RPUSH', KEYS[tonumber(list)], message)
    redis.call('SET', KEYS[PLACES + i], entry, 'EX', CACHE_SECONDS)
    pushed = pushed + 1
  end
end
return pushed
