-- stats.lua: merges one worker's changed stats into the run's. Values are JSON texts.
-- op       a `MergeStats` of ops.py
-- Defines  merge_stats
--! include lib/base
local function merged(rule, old, new)
  local a, b = tonumber(old), tonumber(new)
  if rule == 'add' and a then
    if not (old .. new):find('[.e]') then return string.format('%.0f', a + b) end
    local sum = string.format('%.17g', a + b)
    return sum:find('[.e]') and sum or sum .. '.0'
  end
  if not (a and b) then a, b = old, new end -- Times are in UTC, so their texts sort.
  if rule == 'max' and a > b or rule == 'min' and a < b then return old end
  return new
end

local function merge_stats(op)
  for _, change in ipairs(op.changes) do
    local name, rule, new = unpack(change)
    -- Nearly all are counts, which Redis adds itself. It refuses any other numbers.
    if rule ~= 'add' or type(redis.pcall('HINCRBY', K.stats, name, new)) ~= 'number' then
      local old = call('HGET', K.stats, name)
      call('HSET', K.stats, name, old and merged(rule, old, new) or new)
    end
  end
end
