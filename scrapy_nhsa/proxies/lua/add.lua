-- add.lua: absent -> score 10. A known proxy stays as it is.
-- ARGV[1]   limit    the most proxies that the pool may hold
-- ARGV[2]   restore  1 to add those too that the operator has removed
-- ARGV[3..] proxy, facts (JSON), in pairs
-- Result    {added, new ones left out because the pool is full, removed ones that stay out}
--! include common
local limit, added, left_out, kept_out = tonumber(ARGV[1]), 0, 0, 0
redis.call('HSETNX', state, 'format', FORMAT)
for i = 3, #ARGV, 2 do
  if redis.call('ZSCORE', pool, ARGV[i]) then
    -- Known.
  elseif ARGV[2] ~= '1' and redis.call('HEXISTS', removed, ARGV[i]) == 1 then
    kept_out = kept_out + 1
  elseif size + added < limit then
    added = added + redis.call('ZADD', pool, NEW, ARGV[i])
    redis.call('SREM', claimed, ARGV[i]) -- One that comes back is new to the round too.
    redis.call('HSET', facts, ARGV[i], ARGV[i + 1])
    redis.call('HDEL', removed, ARGV[i])
  else
    left_out = left_out + 1
  end
end
return {added, left_out, kept_out}
