-- repeat.lua: gives a submission its idempotency key: the earlier one, if its reply may be lost.
-- KEYS[1]  unconfirmed  hash  key, and the connection that the reply went to
-- ARGV[1]  a new key
-- ARGV[2]  the caller's connection, or "" if that is not known
-- ARGV[3]  seconds for which a new key is remembered
-- Result   the key
-- A client that sends again on the same connection has read the last reply there.
local key, connection = unpack(redis.call('HMGET', KEYS[1], 'key', 'connection'))
if key and (ARGV[2] == '' or ARGV[2] ~= connection) then
  redis.call('HSET', KEYS[1], 'connection', ARGV[2])
  return key
end
redis.call('HSET', KEYS[1], 'key', ARGV[1], 'connection', ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
return ARGV[1]
