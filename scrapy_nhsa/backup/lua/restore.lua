-- restore.lua: replaces keys that belong together, all at one instant.
-- KEYS     any keys of one slot
-- ARGV[i]  the DUMP of KEYS[i], or empty if that key must be absent
-- Result   nil. A server too old for the dumps refuses the first, and then nothing has changed.
for i, key in ipairs(KEYS) do
  if ARGV[i] ~= '' then redis.call('RESTORE', key, 0, ARGV[i], 'REPLACE') end
end
for i, key in ipairs(KEYS) do
  if ARGV[i] == '' then redis.call('UNLINK', key) end
end
