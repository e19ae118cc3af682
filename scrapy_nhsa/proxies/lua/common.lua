-- common.lua: the keys, the format check and the score rules that every script shares.
-- KEYS[1]  pool     zset  proxy -> score
-- KEYS[2]  state    hash  format; round, started_at, trusted, passed_in; when each source was read
-- KEYS[3]  facts    hash  proxy -> JSON: source, region and the results of its tests
-- KEYS[4]  testers  zset  tester -> when it counts as dead, Unix ms
-- KEYS[5]  claimed  set   proxies that some tester has taken in this round
-- KEYS[6]  staged   set   proxies that failed in a round in which none has passed yet
-- KEYS[7]  removed  hash  proxy that the operator took out, and that no source may add -> its facts
-- Error    "FORMAT n"     the keys are of the newer format n; nothing changed
local pool, state, facts, testers, claimed, staged, removed = unpack(KEYS)
local FORMAT, NEW, GOOD = 1, 10, 100

local format = tonumber(redis.call('HGET', state, 'format')) or FORMAT
if format > FORMAT then return redis.error_reply('FORMAT ' .. format) end
local size = redis.call('ZCARD', pool) -- Fails on a key of another type, before any change.

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function remove(proxy)
  redis.call('HDEL', facts, proxy)
  redis.call('SREM', staged, proxy)
  return redis.call('ZREM', pool, proxy)
end

local function raise(proxy)
  redis.call('SREM', staged, proxy)
  redis.call('ZADD', pool, 'XX', GOOD, proxy)
end

local function lower(proxy)
  local score = redis.call('ZADD', pool, 'XX', 'INCR', -1, proxy)
  if score and tonumber(score) <= 0 then remove(proxy) end
end
