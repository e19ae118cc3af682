-- rate_limit.lua: hands out hosts' turns, evenly spaced over all workers.
-- KEYS[i]  string   when a host's next turn is, in Unix milliseconds; then a space and the name of
--                   the limiter that has had all its turns, if one has. It lasts as long as an
--                   answer to one of those turns may still come
-- ARGV[1]  an `_Ask` of ratelimit.py for each key, as JSON
-- ARGV[2]  the caller's name
-- ARGV[3]  the longest that its downloads take, in milliseconds
-- Result   for each key, {turns granted, milliseconds until the next one, booking}, as JSON
-- A turn is booked ahead only if no other worker can be waiting for an answer from that host, so
-- no hold can come that the booking would pass. The host must also be quiet, as a booking counts
-- as used at its last moment, and would lower a busy host's rate.
local LATE_MS = 40 -- A turn taken this late keeps its place: round trips do not lower the rate.
local QUIET_MS = 2000 -- A host is quiet once its turn has gone unused for this long.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local caller, download_ms = ARGV[2], tonumber(ARGV[3])
local answers = {}
for i, ask in ipairs(cjson.decode(ARGV[1])) do
  local interval, wanted, booked, ahead, hold = unpack(ask)
  local stored, user = (redis.call('GET', KEYS[i]) or '0 ' .. caller):match('^(%S*) ?(.*)')
  local turn, booking = tonumber(stored) or 0, 0
  if ahead > 0 and user == caller and turn < now - QUIET_MS then
    booking = math.ceil(now + ahead + interval)
  end
  if turn < now - LATE_MS or turn == booked then turn = now end
  if hold > 0 then turn = math.max(turn + 1, now + hold) end -- So it is no booking's any more.
  local turns = math.max(0, math.min(wanted, math.floor((now - turn) / interval) + 1))
  turn = math.max(turn + turns * interval, booking)
  local wait = math.max(0, math.ceil(turn - now))
  if turns > 0 or hold > 0 or booking > 0 then
    local lasts = math.max(wait + QUIET_MS + download_ms, redis.call('PTTL', KEYS[i]))
    redis.call('PERSIST', KEYS[i]) -- After a write that takes no memory, a full Redis allows the next.
    redis.call('SET', KEYS[i], string.format('%.3f %s', turn, user == caller and user or ''), 'PX', lasts)
  end
  answers[i] = { turns, wait, booking }
end
return cjson.encode(answers)
