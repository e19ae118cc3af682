-- ack.lua: leased -> done, failed or waiting. Only the worker that holds the lease can end it.
-- op       an `Ack`, `Fail` or `Release` of ops.py. Without `lease`, it is of a request that
--          another scheduler gave out
-- Defines  ack, fail, release, ending_failed, reset_crash_count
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
      local has_failed = op.keep or entry.broken or op.error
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
  local problem = { type = kind, url = url_in(entry and entry.member), message = message, fault = true }
  if entry then dead_letter(entry, problem) else report(problem) end
end

local ack = ending(function(op, entry)
  if entry and entry.broken then return fail_as('child_error', entry.broken, entry) end
  apply_effects(op)
  if op.crawled then
    seen.add('crawled_urls', op.crawled)
    call('HINCRBY', K.meta, 'pages', 1)
    revisit.crawled(op.crawled, op.name, op.gave_item)
  end
  if op.logged_in then call('HSET', K.meta, 'logged_in', 1) end
  if op.redirect and entry then record_redirect(entry, op.redirect) end
end)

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
  if not (entry and op.keep) then return report(op.problem) end
  entry.payload = op.payload or entry.payload
  dead_letter(entry, op.problem, op.field)
end)

local release = ending(function(op, entry)
  if not entry then return end
  entry.member = op.member or entry.member
  if op.delay == 0 or entry.lane == 'local' then return give_back(entry) end
  local due = now + op.delay
  unmark(entry)
  entry.worker, entry.call, entry.broken, entry.deaths = nil, nil, nil, 0
  call('ZADD', K.delayed, due, readable(entry))
end)

local ending_failed = ending(function(op, entry)
  fail_as('script_error', 'its outcome could not be written: ' .. op.error, entry)
end)

-- `op` is a `ResetCrashCount` of ops.py. If the worker dies now, the entry has met no death.
local function reset_crash_count(op)
  local entry = object(call('HGET', K.leases, op.lease))
  if entry and entry.worker == args.worker then
    entry.deaths = -1
    call('HSET', K.leases, op.lease, cjson.encode(entry))
  end
end
