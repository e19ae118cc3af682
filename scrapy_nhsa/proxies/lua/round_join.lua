-- round_join.lua: enters the round of tests, after beginning a new one if it is due.
-- A round is due when no tester is at work and the last began long enough ago.
-- ARGV[1]  tester
-- ARGV[2]  lease     ms of silence after which the tester counts as dead
-- ARGV[3]  interval  ms from the start of a round to the next
-- Result   the round's id
--! include common
redis.call('ZREMRANGEBYSCORE', testers, '-inf', now)
local started_at = tonumber(redis.call('HGET', state, 'started_at')) or 0
if redis.call('ZCARD', testers) == 0 and now - started_at >= tonumber(ARGV[3]) then
  redis.call('UNLINK', claimed, staged)
  redis.call('HINCRBY', state, 'round', 1)
  -- With no good proxy to vouch for the test URL, failures count at once.
  local trusted = redis.call('ZCOUNT', pool, GOOD, '+inf') == 0 and 1 or 0
  redis.call('HSET', state, 'format', FORMAT, 'started_at', now, 'trusted', trusted)
end
redis.call('ZADD', testers, now + ARGV[2], ARGV[1])
return redis.call('HGET', state, 'round') or '0'
