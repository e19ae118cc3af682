-- keep_out.lua: in the pool -> gone, and no source adds it again.
-- ARGV[1]  the proxy, as the pool has it
-- ARGV[2]  the same, as a source would add it
-- Result   1, or 0 if it is not in the pool; then nothing changed
--! include common
if not redis.call('ZSCORE', pool, ARGV[1]) then return 0 end
redis.call('HSET', removed, ARGV[2], redis.call('HGET', facts, ARGV[1]) or '{}')
return remove(ARGV[1])
