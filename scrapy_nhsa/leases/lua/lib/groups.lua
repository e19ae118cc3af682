-- groups.lua: applies many ordinary pushes, or acks, with a few commands for them all.
-- It is only a short way: what it leaves undone goes through push.lua or ack.lua, one by one. So an
-- error here is passed over. It comes again there, and is reported for its own operation.
-- group    `count` operations, as a list of values for each field: see `to_wire` in ops.py.
--          false stands for none. In `seen`, true stands for the member; in `payload`, for the one
--          above. `parents` is the list for `parent` as JSON, as the short way need not read it
-- Defines  push_group, ack_group. Each returns the operations that it has left undone
--! include lib/push
--! include lib/ack

-- The operations of `group` from row `first` on, but for the rows in the set `skipped`.
local function rows(group, first, skipped)
  local ops = {}
  for i = first, group.count do
    local op = { op = group.op }
    for field, values in pairs(group) do
      if type(values) == 'table' then op[field] = values[i] or nil end
    end
    if not skipped[i] then ops[#ops + 1] = op end
  end
  return ops
end

-- As it goes, it fills `new` with the rows that pass the filter, the set `queued` with those that
-- are in other hosts' queues, and `for_home` with the scores and members that url_queue gets last.
local function queue_new(group, new, queued, for_home)
  local names, is_new = group.seen, revisit.marker()
  for i = 1, group.count do
    if not names[i] or is_new(names[i]) then new[#new + 1] = i end
  end
  if #new == 0 then return end
  local members, payloads, priorities = group.member, group.payload, group.priority or {}
  local before = next_id(#new) - #new
  for n = 1, #new do
    local i = new[n]
    local score = score_of(before + n, priorities[i] or 0, args.lifo)
    if not enqueue(members[i], payloads[i], score, for_home) then queued[i] = true end
  end
  call_with('ZADD', K.url_queue, for_home)
end

-- Also returns the number of repeats. With `one_by_one`, it leaves them all undone.
local function push_group(group, one_by_one)
  local names, payloads, new, queued, for_home = group.seen, group.payload, {}, {}, {}
  for i = 1, group.count do
    if names[i] == true then names[i] = group.member[i] end
    if payloads[i] == true then payloads[i] = payloads[i - 1] end
  end
  if not one_by_one and pcall(queue_new, group, new, queued, for_home) then
    return {}, group.count - #new
  end
  for _, i in ipairs(new) do
    if names[i] and not queued[i] then seen.remove('visited_urls', names[i]) end
  end
  for i = 2, #for_home, 2 do
    call('ZREM', K.url_queue, for_home[i])
    call('HDEL', K.requests, for_home[i])
  end
  group.parent = cjson.decode(group.parents)
  return rows(group, 1, queued), 0
end

-- Ends the leases up to the first that is not as this worker was granted it, and says how many.
-- They are dropped last.
local function end_as_done(group)
  if group.items and journal.has_given() then return 0 end
  local crawled, names, gave_item = group.crawled or {}, group.name or {}, group.gave_item or {}
  local records, ids, pages = call_with('HMGET', K.leases, group.lease), {}, {}
  local is_selective = revisit.is_selective()
  for i = 1, group.count do
    if not records[i] or records[i]:sub(1, #AS_GRANTED) ~= AS_GRANTED then break end
    ids[i] = group.lease[i]
    if crawled[i] then
      pages[#pages + 1] = crawled[i]
      if is_selective or not gave_item[i] then revisit.crawled(crawled[i], names[i], gave_item[i]) end
    end
  end
  seen.add_all('crawled_urls', pages)
  if #pages > 0 then call('HINCRBY', K.meta, 'pages', #pages) end
  if group.items then journal.add_pages(group.items, #ids) end
  call_with('HDEL', K.leases, ids)
  count_leases(-#ids)
  return #ids
end

local function ack_group(group)
  local ok, count = pcall(end_as_done, group)
  return rows(group, ok and count + 1 or 1, {})
end
