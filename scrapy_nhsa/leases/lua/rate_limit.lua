-- rate_limit.lua: hands out hosts' turns, evenly spaced over all workers.
-- KEYS[i]  string   when a host's next turn is, in Unix milliseconds; it expires soon after
-- ARGV[1]  an `_Ask` of ratelimit.py for each key, as JSON
-- Result   for each key, {turns granted, milliseconds until the next one, booking}, as JSON
-- Only a quiet host's turn can be booked ahead. So a hold stops a busy one on every worker at once,
-- and a booking, which counts as used at its last moment, does not lower its rate.
local LATE_MS = 40 -- A turn taken this late keeps its place: round trips do not lower the rate.
local QUIET_MS = 2000 -- A host is quiet once its turn has gone unused for this long.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local answers = {}
for i, ask in ipairs(cjson.decode(ARGV[1])) do
  local interval, wanted, booked, ahead, hold = unpack(ask)
  local stored, booking = tonumber(redis.call('GET', KEYS[i])), 0
  local turn = stored or 0
  if turn < now - LATE_MS or turn == booked then turn = now end
  if hold > 0 then turn = math.max(turn + 1, now + hold) end -- So it is no booking's any more.
  local turns = math.max(0, math.min(wanted, math.floor((now - turn) / interval) + 1))
  turn = turn + turns * interval
  if ahead > 0 and not stored then booking = math.ceil(now + ahead + interval) end
  turn = math.max(turn, booking)
  local wait = math.max(0, math.ceil(turn - now))
  if turns > 0 or hold > 0 or booking > 0 then
    redis.call('PERSIST', KEYS[i]) -- After a write that takes no memory, a full Redis allows the next.
    redis.call('SET', KEYS[i], turn, 'PX', wait + QUIET_MS)
  end
  answers[i] = { turns, wait, booking }
end
return cjson.encode(answers)
