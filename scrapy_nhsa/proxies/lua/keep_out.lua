-- keep_out.lua: in the pool -> gone, and no source adds it again.
-- ARGV[1]  the proxy, as the pool has it
-- ARGV[2]  the same, as a source would add it
-- ARGV[3]  1 if the pool has others that differ from it only in their passwords
-- Result   1, or 0 if it is not in the pool; then nothing changed
--! include common
if not redis.call('ZSCORE', pool, ARGV[1]) then return 0 end
local known = cjson.decode(redis.call('HGET', facts, ARGV[1]) or '{}')
known.is_session = ARGV[3] == '1'
redis.call('HSET', removed, ARGV[2], cjson.encode(known))
return remove(ARGV[1])
