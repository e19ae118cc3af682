-- offer.lua: stored -> waiting. Pushes each task that Redis does not have, so it may be repeated.
-- KEYS[1..3]  the lists for high, normal and low priority
-- KEYS[4..7]  the other places of a message: leases, recovered, retry_tasks, failed
-- KEYS[8..]   task_status:{id} of each task
-- ARGV[1]     1 if the cache is known to name messages that are gone
-- ARGV[2..]   for each task: its list (1..3), its revision, its message, its cache entry
-- Result      {how many were pushed, 1 if the cache named one of them as waiting}
--! include cache
local PLACES = 7
local emptied = ARGV[1] == '1' or redis.call('EXISTS', unpack(KEYS, 1, PLACES)) == 0
local pushed, belied = 0, 0
for i = 1, #KEYS - PLACES do
  local list, revision, message, entry = unpack(ARGV, 4 * i - 2, 4 * i + 1)
  local known = cached(KEYS[PLACES + i])
  local missing = not known or emptied
  if known and FINAL[known.status] then -- Ended meanwhile, unless it has been requeued since.
    missing = known.revision < tonumber(revision)
  elseif known and emptied then
    belied = 1
  end
  if missing then
    redis.call('RPUSH', KEYS[tonumber(list)], message)
    redis.call('SET', KEYS[PLACES + i], entry, 'EX', PUSHED_SECONDS)
    pushed = pushed + 1
  end
end
return { pushed, belied }
