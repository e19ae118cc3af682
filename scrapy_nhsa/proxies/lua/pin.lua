-- pin.lua: ties a session to one proxy, for all workers.
-- KEYS[8]  session  string  its proxy
-- ARGV[1]  offer    taken if the session has no proxy, or one that has left the pool or is ARGV[2]
-- ARGV[2]  failed   the proxy to give up, or ""
-- ARGV[3]  seconds  how long an unused session is remembered
-- Result   the session's proxy
--! include common
local proxy = redis.call('GET', KEYS[8])
if not proxy or proxy == ARGV[2] or not redis.call('ZSCORE', pool, proxy) then proxy = ARGV[1] end
redis.call('SET', KEYS[8], proxy, 'EX', ARGV[3])
return proxy
