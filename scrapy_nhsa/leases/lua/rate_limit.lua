-- rate_limit.lua: hands out hosts' turns, evenly spaced over all workers.
-- KEYS[i]      string   when a host's next turn is, in Unix milliseconds; it expires soon after
-- ARGV[1]      milliseconds for which the hosts have asked to be left alone, or 0
-- ARGV[2i], ARGV[2i + 1]  the milliseconds between the turns of KEYS[i], and how many are wanted now
-- Result       for each key, {turns granted, milliseconds until the next one}, as JSON
-- Turns are never booked ahead, so a hold takes effect on every worker at once.
local LATE_MS = 40 -- A turn taken this late keeps its place: round trips do not lower the rate.
local hold = tonumber(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local answers = {}
for i, key in ipairs(KEYS) do
  local interval, wanted = tonumber(ARGV[2 * i]), tonumber(ARGV[2 * i + 1])
  local turn = tonumber(redis.call('GET', key)) or 0
  if turn < now - LATE_MS then turn = now end
  if hold > 0 then turn = math.max(turn, now + hold) end
  local turns = math.max(0, math.min(wanted, math.floor((now - turn) / interval) + 1))
  turn = turn + turns * interval
  local wait = math.max(0, math.ceil(turn - now))
  if turns > 0 or hold > 0 then
    redis.call('PERSIST', key) -- After a write that takes no memory, a full Redis allows the next.
    redis.call('SET', key, turn, 'PX', wait + LATE_MS)
  end
  answers[i] = { turns, wait }
end
return cjson.encode(answers)
