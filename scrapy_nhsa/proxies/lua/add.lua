-- add.lua: absent -> score 10. A known proxy stays as it is.
-- ARGV[1]   limit  the most proxies that the pool may hold
-- ARGV[2..] proxy, facts (JSON), in pairs
-- Result    {added, new ones left out because the pool is full}
--! include common
local limit, added, left_out = tonumber(ARGV[1]), 0, 0
redis.call('HSETNX', state, 'format', FORMAT)
for i = 2, #ARGV, 2 do
  if not redis.call('ZSCORE', pool, ARGV[i]) then
    if size + added < limit then
      added = added + redis.call('ZADD', pool, NEW, ARGV[i])
      redis.call('SREM', claimed, ARGV[i]) -- One that comes back is new to the round too.
      redis.call('HSET', facts, ARGV[i], ARGV[i + 1])
    else
      left_out = left_out + 1
    end
  end
end
return {added, left_out}
