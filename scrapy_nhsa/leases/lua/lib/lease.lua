-- lease.lua: waiting -> leased.
-- want     a `LeaseRequest` of ops.py
-- Defines  granted (the records of the leases that this call grants), wake_delayed, lease
--! include lib/workers
--! include lib/choose
local SCAN, BATCH, MOST_REQUESTS = 500, 200, 3000

local granted = {}

-- The record of `entry` as this call's lease `id`.
local function record_of(entry, id)
  entry.id, entry.worker, entry.call = id, args.worker, args.sequence
  entry.deaths = entry.deaths or 0
  return cjson.encode(entry)
end

local function grant(entry)
  local record = record_of(entry, next_id())
  call('HSET', K.leases, entry.id, record)
  entry.children = entry.children and children.of(entry) -- The worker gets the digests.
  granted[#granted + 1] = entry.children and cjson.encode(entry) or record
  count_leases(1)
end

-- `requests` lists members and scores by turns. To save a table, it becomes the fields to write.
local function grant_requests(requests, payloads)
  if #payloads == 0 then return end
  local before, holder = next_id(#payloads) - #payloads, args.worker .. ' ' .. args.sequence .. ' '
  for i = 1, #payloads do
    local id, member, score = string.format('%d', before + i), requests[2 * i - 1], requests[2 * i]
    local record = payloads[i] and not member:find('\n', 1, true)
      and holder .. id .. ' ' .. score .. ' ' .. member .. '\n' .. payloads[i] -- See `entry_in`.
      or record_of(
        { lane = 'url_queue', member = member, score = score, payload = payloads[i] or nil }, before + i)
    requests[2 * i - 1], requests[2 * i], granted[#granted + 1] = id, record, record
  end
  call_with('HSET', K.leases, requests)
  count_leases(#payloads)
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
  local count = math.min(want.requests - #granted, MOST_REQUESTS)
  if count > 0 then choose_requests(want, count, grant_requests) end
  if phase == 'detail_crawling' or not args.two_phase then
    take_messages('links_queue', want.messages, is_crawled_link)
  end
  for _, lane in ipairs(args.lanes) do
    take_messages(lane.name, math.min(want.messages, #granted + (lane.most or math.huge)))
  end
end
