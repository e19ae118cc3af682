-- cache.lua: `task_status:{id}` holds JSON {id, status, revision, ...}.
-- It is written with each push, so it also tells whether Redis still has a task's message.
-- A task whose entry has expired is pushed again, so the entry of a push outlasts any wait.
local NOTED_SECONDS, PUSHED_SECONDS = 86400, 30 * 86400
local FINAL = { completed = true, failed = true, cancelled = true }

-- The cached object, or nil. Another program may have written anything there.
local function cached(key)
  local ok, value = pcall(cjson.decode, redis.pcall('GET', key))
  return ok and type(value) == 'table' and type(value.revision) == 'number' and value or nil
end
