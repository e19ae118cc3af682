-- turn.lua: lets one of many getters fetch a source, which may charge for each call.
-- ARGV[1]  source  a digest of its address
-- ARGV[2]  ms      how long a fetch counts as fresh
-- Result   1 fetch it now; 0 another getter has, lately
--! include common
local field = 'source:' .. ARGV[1]
if now - (tonumber(redis.call('HGET', state, field)) or 0) < tonumber(ARGV[2]) then return 0 end
redis.call('HSET', state, field, now)
return 1
