-- base.lua: what every script of a run begins with.
-- `scripts.py` puts FORMAT, SUSPECT and PUBLIC above it, from the Python constants; LAYOUT and
-- TYPES, the keys' names and types; and K, each key by its name.
-- KEYS     the keys of LAYOUT, in order; then one key for each of `args.lanes`
-- ARGV[1]  the call's arguments, as one JSON object. Any others are read by `texts`
-- Result   one JSON object. {"refused": why, ...} means that nothing was changed
-- Defines  call, args, now, timestamp, extension, texts, readable, object, hash, call_with,
--          wrong_type, unusable, begin_writing, wipe
--! include lib/calendar
local call = redis.call
local args = cjson.decode(ARGV[1])

local clock = call('TIME')
local now = args.now or clock[1] * 1000 + math.floor(clock[2] / 1000)
local timestamp = stamp(now)

-- A caller's own Lua file may fill these in: see `Extension` in scripts.py.
local function nothing() end
local extension = {
  effects = {}, has_work = nothing, begin_run = nothing, resume_run = nothing,
  snapshot = nothing, checkpoint = nothing,
}

-- The list that a `Texts` of ops.py stands for.
local function texts(place)
  return { unpack(ARGV, place[1], place[2]) }
end

-- JSON for people to read: cjson writes every "/" as "\/", which makes URLs hard to search for.
local function readable(value)
  return (cjson.encode(value):gsub('\\/', '/'))
end

-- The JSON object in `text`, or nil.
local function object(text)
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == 'table' and value or nil
end

local function hash(key)
  local flat, fields = call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

-- Calls a command with all of `values`, unless there are none. `unpack` takes 7,000 or so.
local function call_with(command, key, values)
  return values[1] and call(command, key, unpack(values))
end

--! include lib/eviction

local function wrong_type(key, wanted)
  local found = call('TYPE', key).ok
  if found ~= 'none' and found ~= wanted then
    return cjson.encode({ refused = 'type', key = key, found = found, wanted = wanted })
  end
end

-- A refusal if the keys cannot be used. Redis does not undo a script that fails half way, so
-- each script asks this before it writes.
local function unusable()
  local format = tonumber(redis.pcall('HGET', K.meta, 'format'))
  if format and format > FORMAT then
    return cjson.encode({ refused = 'format', key = K.meta, found = format, wanted = FORMAT })
  end
  for i = 1, #LAYOUT do
    local refusal = may_exist(i) and wrong_type(KEYS[i], TYPES[i])
    if refusal then return refusal end
  end
end

-- Returns Redis's own error if it takes no writes (a replica, a full disk), and else nil and
-- whether it is at maxmemory. Neither command here changes anything.
-- A full Redis refuses a script's first write only if that could take memory, and none after it.
-- So from here on the script decides for itself what may still be written.
local function begin_writing()
  local probe = redis.pcall('ZADD', K.heartbeats, 'XX', 0, '')
  local failure = type(probe) == 'table' and (probe.err:match('%u%u%u+ .*') or probe.err)
  if failure and not failure:find('^OOM') then return redis.error_reply(failure) end
  call('ZREM', K.heartbeats, '')
  check_keys()
  return nil, failure ~= false
end

-- Removes the keys from number `first` on, but for the last, `batches`, which outlives a flush.
-- UNLINK frees the memory in the background, so a long queue does not stall Redis.
local function wipe(first)
  call('UNLINK', unpack(KEYS, first, #LAYOUT - 1))
end
