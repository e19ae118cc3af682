-- hold.lua: takes or keeps the right to send alerts, and notes which ones were sent.
-- KEYS[1]  ledger   hash    owner; expiry (Unix ms); told
-- ARGV[1]  owner    string  the calling process
-- ARGV[2]  seconds  number  how long from now nobody else may take over
-- ARGV[3]  told     string  stored if the caller was the owner already, or the ledger is new
-- Result   the stored `told`: the caller is the owner
--          nil: another process is; nothing changed
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local owner, expiry, told = unpack(redis.call('HMGET', KEYS[1], 'owner', 'expiry', 'told'))

if not owner or owner == ARGV[1] then
  told = ARGV[3]
elseif tonumber(expiry) > now then
  return nil
end
local new_expiry = string.format('%.0f', now + ARGV[2] * 1000)
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'expiry', new_expiry, 'told', told)
return told
