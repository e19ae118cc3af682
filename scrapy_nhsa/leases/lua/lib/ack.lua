-- ack.lua: leased -> done, failed or waiting. Only the worker that holds the lease can end it.
-- op       an `Ack`, `Fail` or `Release` of ops.py. Without `lease`, it is of a request that
--          another scheduler gave out
-- acks     plain `Ack`s, as `_groups` in ops.py gives them. `items` has their journal and number;
--          `texts` has their lines, and how they divide among the pages
-- Defines  ack, fail, release, ending_failed, ack_all, each_ack, reset_crash_count
--! include lib/workers
--! include lib/redirects
--! include lib/journal

-- Makes an operation of `step`, which gets the leased entry. The lease is dropped last, so an
-- error on the way leaves it for `ending_failed`.
local function ending(step)
  return function(op)
    if not op.lease then return step(op, nil) end
    local text = call('HGET', K.leases, op.lease)
    local entry = text and read_entry(text)
    if not text or entry and entry.worker ~= args.worker then return end
    if entry then
      entry.page = op.name or op.crawled -- For its dead letter: see `revisit.has_queued`.
      local has_failed = op.requeue and op.requeue ~= 'never' or entry.broken or op.error
      step(op, entry)
      if op.items then journal.add_page(op.items, entry, has_failed) end
    end
    call('HDEL', K.leases, op.lease)
    if entry then count_leases(-1) end
  end
end

local function apply_effects(op)
  for _, effect in ipairs(op.effects or {}) do extension.effects[effect[1]](effect[2]) end
end

local function fail_as(kind, message, entry)
  local problem = fault(kind, entry and entry.member, message)
  if entry then dead_letter(entry, problem) else report(problem) end
end

-- Counts pages as crawled. The arguments are lists of those fields of their `Ack`s.
local function add_crawled(crawled, names, gave_items)
  if #crawled == 0 then return end
  revisit.crawled(crawled, names, gave_items)
  seen.add_all('crawled_urls', crawled)
  call('HINCRBY', K.meta, 'pages', #crawled)
end

local ack = ending(function(op, entry)
  if entry and entry.broken then return fail_as('child_error', entry.broken, entry) end
  apply_effects(op)
  add_crawled({ op.crawled }, { op.name }, { op.gave_item })
  children.forget(entry)
  if op.logged_in then call('HSET', K.meta, 'logged_in', 1) end
  if op.redirect and entry then record_redirect(entry, op.redirect) end
end)

-- The operations that `acks` stands for.
local function each_ack(acks)
  local ops, crawled, text, parts = {}, texts(acks.crawled), unpack(texts(acks.texts))
  local next_line = text:gmatch('[^\n]+')
  for i, lease in ipairs(texts(acks.lease)) do
    ops[i] = {
      op = 'Ack', lease = lease, crawled = crawled[i], name = acks.name[i], gave_item = acks.gave_item[i],
    }
  end
  for i, part in ipairs(cjson.decode(parts)) do
    local lines, size, are_all = {}, unpack(part)
    for n = 1, size do lines[n] = next_line() end
    ops[i].items = { acks.items[1], size, table.concat(lines, '\n'), are_all }
  end
  return ops
end

-- Does what `ack` would for each, with a few commands. False if one of them needs a closer look.
local function ack_all(acks)
  if acks.items and journal.has_given() then return false end
  local leases, mine, find = texts(acks.lease), args.worker .. ' ', string.find
  local records = call('HMGET', K.leases, unpack(leases))
  for i = 1, #leases do -- A record that has been changed is JSON.
    if find(records[i] or '', mine, 1, true) ~= 1 then return false end
  end
  add_crawled(texts(acks.crawled), acks.name, acks.gave_item)
  if acks.items and acks.items[1] == 'feed' then
    journal.add({ 'feed', acks.items[2], texts(acks.texts)[1] })
  elseif acks.items then -- Each page gets an entry, which is dropped once its items are stored.
    for _, op in ipairs(each_ack(acks)) do journal.add(op.items) end
  end
  count_leases(-call('HDEL', K.leases, unpack(leases)))
  return true
end

local fail = ending(function(op, entry)
  if entry and entry.broken and not op.problem.fault then
    return fail_as('child_error', entry.broken, entry)
  end
  apply_effects(op)
  if op.problem.type == 'closed_spider' and revisit.is_all() then
    -- No failure: the run is over.
    return call('HSETNX', K.meta, 'closed', (op.problem.message:gsub('^CloseSpider: ', '')))
  elseif op.problem.type == 'closed_spider' and revisit.is_selective() then
    call('HSET', K.meta, 'log_in_again', 1) -- It may do so every day: the lists must be read again.
  end
  if not entry or op.requeue == 'never' then
    children.forget(entry)
    return report(op.problem)
  end
  entry.payload, op.problem.again = op.payload or entry.payload, op.requeue == 'next_run'
  dead_letter(entry, op.problem, op.field)
end)

local release = ending(function(op, entry)
  if not entry then return end
  entry.member = op.member or entry.member
  if op.delay == 0 or entry.lane == 'local' then return give_back(entry) end
  unmark(entry)
  entry.worker, entry.call, entry.broken, entry.deaths = nil, nil, nil, 0
  call('ZADD', K.delayed, now + op.delay * 1000, readable(entry))
end)

local ending_failed = ending(function(op, entry)
  fail_as('script_error', 'its outcome could not be written: ' .. op.error, entry)
end)

-- `op` is a `ResetCrashCount` of ops.py. If the worker dies now, the entry has met no death.
local function reset_crash_count(op)
  local entry = own_lease(op.lease)
  if not entry then return end
  entry.deaths = -1
  call('HSET', K.leases, op.lease, cjson.encode(entry))
end
