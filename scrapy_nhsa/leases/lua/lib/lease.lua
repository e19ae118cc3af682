-- lease.lua: waiting -> leased.
-- want     a `LeaseRequest` of ops.py
-- Defines  granted (the entries leased by this call), wake_delayed, lease
--! include lib/workers
--! include lib/choose
local SCAN, BATCH = 500, 200

local granted = {}

local function grant(entry)
  entry.id, entry.worker, entry.call = next_id(), args.worker, args.sequence
  entry.deaths = entry.deaths or 0
  call('HSET', K.leases, entry.id, cjson.encode(entry))
  count_leases(1)
  granted[#granted + 1] = entry
end

local function wake_delayed()
  for _, text in ipairs(call('ZRANGEBYSCORE', K.delayed, '-inf', now, 'LIMIT', 0, BATCH)) do
    local entry = read_entry(text)
    if entry then give_back(entry) end
    call('ZREM', K.delayed, text)
  end
end

-- Returns true if a suspect waits or was granted: nothing else may go with it.
local function take_recovered(want)
  while #granted < want.requests do
    local text, deaths = unpack(call('ZRANGE', K.recovered, 0, 0, 'WITHSCORES'))
    if not text then break end
    local suspect = tonumber(deaths) >= SUSPECT
    if suspect and (want.holding or #granted > 0) then return true end
    local entry = read_entry(text)
    if entry then grant(entry) end
    call('ZREM', K.recovered, text)
    if suspect then return true end
  end
  return false
end

local function is_crawled_link(text)
  local link = object(text)
  return link and type(link.url) == 'string' and seen.has('crawled_urls', link.url)
end

-- Takes from the lane `name` until `limit` entries are granted in all. Drops those that `skip`s.
local function take_messages(name, limit, skip)
  local lane = lanes[name]
  for _ = 1, SCAN do
    if #granted >= limit then return end
    local member, score = call(lane.kind.take, lane.key), nil
    if lane.kind == KINDS.zset then member, score = unpack(member) end
    if not member then return end
    if not (skip and skip(member)) then grant({ lane = name, member = member, score = score }) end
  end
end

local function lease(want, phase)
  if take_recovered(want) then return end
  if #granted < want.requests then choose_requests(want, want.requests - #granted, grant) end
  if phase == 'detail_crawling' or not args.two_phase then
    take_messages('links_queue', want.messages, is_crawled_link)
  end
  for _, lane in ipairs(args.lanes) do
    take_messages(lane.name, math.min(want.messages, #granted + (tonumber(lane.most) or math.huge)))
  end
end
