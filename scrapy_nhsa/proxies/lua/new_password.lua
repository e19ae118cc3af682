-- new_password.lua: kept out under one password -> kept out under another.
-- ARGV[1]  the proxy, as it is kept out
-- ARGV[2]  the same, as its list has it now. If that is in the pool, nothing changes
--! include common
local known = redis.call('HGET', removed, ARGV[1])
if known and not redis.call('ZSCORE', pool, ARGV[2]) then
  redis.call('HDEL', removed, ARGV[1])
  redis.call('HSET', removed, ARGV[2], known)
end
