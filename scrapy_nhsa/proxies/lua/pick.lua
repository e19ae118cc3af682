-- pick.lua: draws distinct proxies by rank, at O(log size) each. Changes nothing.
-- ARGV[1]  seed
-- ARGV[2]  count   how many among those at 100 or, if there are none, among the best 100
-- ARGV[3]  spares  also this many of the best that remain, and as many at random of the rest
-- Result   {proxy, score, ...}
--! include common
math.randomseed(tonumber(ARGV[1]))
local result = {}

local function draw(first, among, count) -- Floyd's sampling, of the ranks from `first` on.
  local taken = {}
  for top = math.max(among - count, 0), among - 1 do
    local offset = math.random(0, top)
    if taken[offset] then offset = top end
    taken[offset] = true
    local entry = redis.call('ZREVRANGE', pool, first + offset, first + offset, 'WITHSCORES')
    result[#result + 1] = entry[1]
    result[#result + 1] = entry[2]
  end
end

local best = redis.call('ZCOUNT', pool, GOOD, '+inf')
if best == 0 then best = math.min(size, 100) end
local spares = math.min(tonumber(ARGV[3]), size - best)
draw(0, best, tonumber(ARGV[2]))
draw(best, spares, spares)
draw(best + spares, size - best - spares, spares)
return result
