-- queue.lua: the lanes where entries wait, and how an entry is put into one.
-- An entry is one unit of work. Outside its lane it is a record:
--   id       a number, new for each lease
--   lane     the name of the lane that it came from
--   member   its text there: a URL of url_queue, or a message
--   payload  the rest of the request (url_queue only)
--   score    its place in a sorted set, as text: cjson would round a number
--   deaths   how many workers died holding it
--   children once it has queued an unfiltered request: see children.lua
-- A lease's record also has `worker` and `call`. It is JSON, as all records are, but for a request
-- fresh from its queue, which has a form that is quicker to write: see `entry_in`.
-- Defines  entry_in, KINDS, lanes, unusable_lane, enqueue, give_back
--! include lib/hosts
--! include lib/children

-- The entry in a record, or nil.
local function entry_in(text)
  local worker, number, id, score, member, payload =
    (text or ''):match('^(%w+) (%d+) (%d+) (%S+) ([^\n]*)\n(.*)')
  if not worker then return object(text) end
  return {
    worker = worker, call = tonumber(number), id = tonumber(id), lane = 'url_queue', score = score,
    member = member, payload = payload, deaths = 0,
  }
end

--! include lib/local
local KINDS = {
  queue = { type = 'zset', size = 'ZCARD' },
  right = { type = 'list', size = 'LLEN', take = 'RPOP', back = 'RPUSH' },
  list = { type = 'list', size = 'LLEN', take = 'LPOP', back = 'LPUSH' },
  set = { type = 'set', size = 'SCARD', take = 'SPOP', back = 'SADD' },
  zset = { type = 'zset', size = 'ZCARD', take = 'ZPOPMAX' },
}

args.lanes = args.lanes or {}
local lanes = {
  url_queue = { key = K.url_queue, kind = KINDS.queue },
  links_queue = { key = K.links_queue, kind = KINDS.right },
}
for i, lane in ipairs(args.lanes) do
  lanes[lane.name] = { key = KEYS[#LAYOUT + i], kind = KINDS[lane.kind] }
end

local function unusable_lane()
  for _, lane in ipairs(args.lanes) do
    local refusal = wrong_type(lanes[lane.name].key, KINDS[lane.kind].type)
    if refusal then return refusal end
  end
end

-- Puts a request into its host's queue. In url_queue it gets a suffix if an equal URL waits there.
-- With `for_home`, the caller makes one ZADD to url_queue of that list, if this returns true.
local function enqueue(member, payload, score, for_home)
  local host = hosts.away(member)
  if host then return hosts.add(host, member, payload, score) end
  while call('HSETNX', K.requests, member, payload or '{}') == 0 do
    member = member:match('^[^#]*') .. '#' .. next_id()
  end
  if not for_home then return call('ZADD', K.url_queue, score, member) end
  local size = #for_home
  for_home[size + 1], for_home[size + 2] = score, member
  return true
end

-- Puts an entry where it is taken soonest: the front of its lane or, to keep more, `recovered`.
-- A local request has no such place: its parent makes it again.
local function give_back(entry)
  unmark(entry)
  if entry.lane == 'local' then return end
  local lane = lanes[entry.lane]
  if entry.deaths > 0 or entry.children or not lane then
    call('ZADD', K.recovered, entry.deaths, readable({
      id = entry.id, lane = entry.lane, member = entry.member, payload = entry.payload,
      score = entry.score, deaths = entry.deaths, children = entry.children,
    }))
  elseif lane.kind == KINDS.queue then
    enqueue(entry.member, entry.payload, entry.score or 0)
  elseif lane.kind == KINDS.zset then
    call('ZADD', lane.key, entry.score or 0, entry.member)
  else
    call(lane.kind.back, lane.key, entry.member)
  end
end
