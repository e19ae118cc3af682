-- join.lua: a worker joins the live run, resumes an unfinished one, or begins a new one.
-- args     worker, lease_ms, info, lanes, and the fields of `JoinOptions` in ops.py
--          dead         workers that the caller knows to be dead: their processes are gone
--          generation   when joining again: the keys must still be the ones that it knew
--          run, opened  when joining again: its run, and when that was last begun or resumed
-- Result   a `Joined` of replies.py
-- Refused  "type", "format", "flushed", "stopping", "arguments", "unfinished", "old_batch",
--          "batch_busy", "old_workers", "own_set", "other_run", "over", "archive", "not_alone",
--          "late_feed"
--! include lib/lifecycle
--! include lib/solo
--! extension
local BATCHES_KEPT = 32

local refusal = unusable() or unusable_lane() or begin_writing()
if refusal then return refusal end
if call('EXISTS', unpack(KEYS, 1, PUBLIC)) == 0 then wipe(PUBLIC + 1) end
if args.generation and args.generation ~= call('HGET', K.meta, 'generation') then
  return cjson.encode({ refused = 'flushed' })
end

if args.only_run then
  local status, phase = unpack(call('HMGET', K.state, 'status', 'phase'))
  local run, broke_down, closed = unpack(call('HMGET', K.meta, 'run', 'broke_down', 'closed'))
  if run ~= args.only_run or closed or phase == 'completed' or status == 'error'
    or status == 'stopping' or status == 'stopped' and broke_down ~= '1' then
    return cjson.encode({ refused = 'over' })
  end
end

local had_leases = call('EXISTS', K.leases) == 1 -- They may all become dead letters next.
for _, worker in ipairs(args.dead) do remove_worker(worker, true) end
expire_workers()

-- Redis has come back with data from before this worker's run was begun or resumed. That step is
-- then made again, under the same id. The workers that the old data names are long gone.
local opened = tonumber(call('HGET', K.meta, 'opened')) or 0
local is_rolled_back = args.opened and opened < args.opened
local is_other_run = args.run and args.run ~= call('HGET', K.meta, 'run')
if is_rolled_back then
  for worker in pairs(all_workers()) do remove_worker(worker, false) end
elseif is_other_run and not args.endless then
  return cjson.encode({ refused = 'other_run' })
end
local live = not is_rolled_back
  and (call('ZCOUNT', K.heartbeats, now, '+inf') > 0 or args.generation ~= nil)

-- Raising the format would stop the workers of an earlier release in the middle of their pages.
-- A claim made over HTTP has no `machine`, and any release can end it.
if live and (tonumber(call('HGET', K.meta, 'format')) or FORMAT) < FORMAT then
  for _, worker in pairs(all_workers()) do
    if worker.machine then
      local name = tostring(worker.host) .. ' pid ' .. tostring(worker.pid)
      return cjson.encode({ refused = 'old_workers', found = name })
    end
  end
end

if live and not args.generation and call('HGET', K.state, 'status') == 'stopping' then
  local stalled, names = snapshot().stalled, {}
  for id, worker in pairs(all_workers()) do
    names[#names + 1] = stalled[id] or tostring(worker.host) .. ' pid ' .. tostring(worker.pid)
  end
  return cjson.encode({ refused = 'stopping', found = table.concat(names, '; ') })
end

local flushed = false
if args.batch then
  local age
  for i, batch in ipairs(call('LRANGE', K.batches, 0, -1)) do
    if batch == args.batch then age = i - 1 end
  end
  if age ~= 0 and (age or live) then
    local current = call('LINDEX', K.batches, 0) or ''
    return cjson.encode({ refused = age and 'old_batch' or 'batch_busy', found = current })
  end
  flushed = not age
  if flushed then
    call('LPUSH', K.batches, args.batch)
    call('LTRIM', K.batches, 0, BATCHES_KEPT - 1)
  end
elseif args.flush and not args.only_run then
  flushed = not live
end
if flushed then wipe(1) end

-- Converting empties the set, which other crawls may share if it lies outside the prefix.
local is_own_set = K.visited_urls ~= K.meta:gsub('meta$', 'visited_urls')
if is_own_set and (args.compact or seen.is_compact()) then
  return cjson.encode({ refused = 'own_set', key = K.visited_urls })
end

local meta, state = hash(K.meta), hash(K.state)
if live and not args.generation and meta.arguments ~= args.arguments then
  return cjson.encode({ refused = 'arguments', found = meta.arguments, wanted = args.arguments })
end

-- Without `meta`, the keys that only a worker writes are what an eviction has left.
local is_evicted = meta.evicted
  or not meta.generation and call('EXISTS', K.workers, K.leases, K.stats, K.runs) > 0
local is_abandoned = is_evicted or meta.closed and state.phase ~= 'completed'
  or is_rolled_back and is_other_run and not args.endless

-- What was added by hand after the end joins the next run. Only `retry` opens the run again.
local is_over = args.revisit == 'all' and state.phase == 'completed' and not meta.retried

local function has_entries()
  if is_abandoned then return false end
  if had_leases and not flushed then return true end
  return call('EXISTS', K.url_queue, K.host_queues, K.links_queue, K.recovered, K.delayed,
    K.after_start) > 0
end

-- Keys of format 1 bind no arguments: they were written in another way, and may not compare.
if not (live or is_rolled_back or is_over) and args.binds_arguments and meta.binds_arguments == '1'
  and meta.arguments ~= args.arguments and has_entries() then
  return cjson.encode({ refused = 'unfinished', found = meta.arguments, wanted = args.arguments })
end

if live and args.alone and not args.generation then return cjson.encode({ refused = 'not_alone' }) end

local archive, mine = object(meta.archive), args.archive
if archive and mine then
  local is_same = archive.identity == mine.identity
  if live and not (is_same and archive.place == mine.place)
    or not is_same and args.binds_arguments and not is_rolled_back and has_entries() then
    return cjson.encode({ refused = 'archive', found = archive.address, wanted = mine.address })
  end
end

local function has_work()
  if is_abandoned or is_over then return false end
  if has_entries() then return true end
  if journal.has_items() and state.phase ~= 'completed' then return true end
  if meta.run then return meta.started ~= '1' end
  return extension.has_work() -- The keys are another program's, or there are none.
end

local unstored = {} -- Items that a pipeline failed to store, and whose pages are not fetched again.

local function begin_run()
  if meta.run and not state.stopped_at and state.phase ~= 'completed' then
    record_run(snapshot(), is_evicted and 'error' or 'interrupted')
  end
  for field in pairs(meta) do
    if field:find('^decided:') then call('HDEL', K.meta, field) end
  end
  if is_abandoned then drop_work() end
  if is_evicted and args.revisit then seen.clear('visited_urls') end -- It names lost requests.
  call('UNLINK', K.pagination, K.stats, K.requests, K.redirects)
  call('HDEL', K.meta, 'started', 'start_mark', 'faults', 'redirected', 'log_in_again',
    'logged_in', 'evicted', 'pages')
  call('HSET', K.meta, 'run', now)
  call('HSET', K.state, 'started_at', timestamp, 'error_count', 0, 'last_error', '',
    'current_category', '')
  set_phase('link_collection')
  call('HSET', K.meta, 'had_shared', call('EXISTS', K.shared))
  clear_shared()
  solo.begin()
  if args.revisit ~= 'all' then unstored = journal.failed() end
  journal.clear()
  revisit.begin(args.revisit)
  extension.begin_run()
end

local function resume_run()
  -- Work added after a clean end is a run of its own, although its counters go on.
  if state.status == 'completed' and args.revisit ~= 'all' then call('HSET', K.meta, 'run', now) end
  if not meta.run then
    call('HSET', K.meta, 'run', now)
    if state.phase == 'detail_crawling' then call('HSET', K.meta, 'started', 1) end
    for field, value in pairs({ started_at = timestamp, phase_updated_at = timestamp,
      error_count = 0, last_error = '', current_category = '' }) do
      call('HSETNX', K.state, field, value)
    end
  elseif meta.arguments ~= args.arguments then -- What these arguments add must be started too.
    call('HDEL', K.meta, 'started', 'start_mark')
    set_phase('link_collection')
  end
end

-- Faults that left no dead letter were the start's, and the new start will meet them or not.
local function start_again()
  call('HDEL', K.meta, 'started', 'start_mark')
  set_phase('link_collection')
  local run, faults = call('HGET', K.meta, 'run'), 0
  for _, text in ipairs(call('HVALS', K.failed)) do
    local entry = object(text) or {}
    if entry.run == run and entry.problem and entry.problem.fault then faults = faults + 1 end
  end
  call('HSET', K.meta, 'faults', faults)
end

-- Pages that were redirected away are being retried. They may need a new session, and the way to
-- the log-in leads from the start requests through pages that gave no item. So does the way to
-- what is new since a callback closed the spider.
local function log_in_again()
  call('HDEL', K.meta, 'redirected', 'logged_in')
  call('UNLINK', K.redirects)
  revisit.begin_lists()
  start_again()
end

local how = live and 'joined' or (args.only_run or has_work()) and 'resumed' or 'new'

-- Without a journal, the items so far are gone. A run that starts over makes them again.
local adds_feed = table.concat(args.journals):find('feed') and not meta['journal:feed']
if adds_feed and how ~= 'new' and meta.revisit == 'all' and tonumber(meta.format) == FORMAT then
  local items = tonumber(call('HGET', K.stats, 'item_scraped_count')) or 0
  local starts_over = not live and meta.owner and args.solo and args.solo.watches
  if items > 0 and not starts_over then return cjson.encode({ refused = 'late_feed', found = items }) end
  -- The live workers would not keep the items of the pages that they hold.
  for worker in pairs(meta.starter and all_workers() or {}) do remove_worker(worker, false) end
end

if not live then
  if how == 'new' then begin_run() else resume_run() end
  local starts_again = how == 'resumed' and extension.resume_run()
  if starts_again then start_again() end
  if call('HDEL', K.meta, 'log_in_again') == 1 then log_in_again() end
  -- After a run has ended, its failures get another try. An abort may have caused them too.
  local has_ended = how == 'new' or state.phase == 'completed' or meta.aborted
  if args.retry_failed and (has_ended or starts_again) then
    call('HSET', K.meta, 'reviving', 0, 'revive_before', now)
  end
  if how == 'resumed' then solo.resume() end
  reopen('starting')
  call('HDEL', K.meta, 'retried')
  if is_rolled_back then call('HSET', K.meta, 'run', args.run) end
  opened = is_rolled_back and args.opened or math.max(now, opened + 1)
  call('HSET', K.meta, 'opened', opened, 'archive', mine and cjson.encode(mine) or '')
  call('HSET', K.meta, 'arguments', args.arguments,
    'binds_arguments', args.binds_arguments and 1 or 0)
  call('HSETNX', K.meta, 'generation', args.worker)
  call('HSETNX', K.meta, 'identity', args.identity)
  if how == 'new' and not args.schedules then call('HSET', K.meta, 'started', 1) end
end

journal.keep(args.journals, how)
for _, text in ipairs(unstored) do journal.add({ 'pipeline', 1, text }) end
call('HSET', K.meta, 'format', FORMAT)
if args.compact then seen.make_compact() end

local peers = args.reads_peers and all_workers() or {}
me.call, me.heard, me.leases = 0, now, 0
save_me()
call('ZADD', K.heartbeats, now + args.lease_ms + 1, args.worker)
call('HSET', K.meta, 'heard', now)
local run = snapshot()
publish(run)
note_keys()
return cjson.encode({
  how = how, flushed = flushed, generation = call('HGET', K.meta, 'generation'),
  identity = meta.identity, imported = meta.imported, peers = peers, snapshot = run, opened = opened,
})
