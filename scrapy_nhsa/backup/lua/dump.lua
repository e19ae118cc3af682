-- dump.lua: reads keys that belong together, as they stand at one instant. It changes nothing.
-- KEYS     any keys of one slot
-- Result   for each key, its DUMP; nil for one that is absent or is due to expire
local dumps = {}
for i, key in ipairs(KEYS) do
  dumps[i] = redis.call('PTTL', key) == -1 and redis.call('DUMP', key)
end
return dumps
