-- lifecycle.lua: the run's status and phase, decided from the queues and the live workers.
-- run      a result of `snapshot`; for `advance`, of `standing`
-- Defines  set_phase, reopen, drop_work, advance, publish, record_run, leave
--! include lib/workers
--! include lib/snapshot
--! include lib/journal
local SILENT_MS, RUNS_KEPT = 2000, 10

local function set_phase(phase)
  call('HSET', K.state, 'phase', phase, 'phase_updated_at', timestamp)
end

local function reopen(status)
  call('HSET', K.state, 'status', status)
  call('HDEL', K.state, 'stopped_at', 'completed_at')
  call('HDEL', K.meta, 'aborted', 'closed', 'stop_asked')
  local phase = call('HGET', K.state, 'phase')
  if phase ~= 'link_collection' and phase ~= 'detail_crawling' then set_phase('link_collection') end
end

-- Drops every request that is not done.
local function drop_work()
  call('UNLINK', K.url_queue, K.requests, K.host_queues, K.hosts, K.turns, K.links_queue, K.leases,
    K.recovered, K.delayed, K.after_start, K.children)
  call('HDEL', K.meta, 'reviving')
end

local function all_quiet()
  for _, worker in pairs(all_workers()) do
    if not worker.quiet then return false end
  end
  return true
end

-- Moves status and phase on, and says whether the run is handing out work.
local function advance(run, is_collected)
  if run.aborted or run.status == 'stopping' or run.status == 'stopped' then return false end
  if run.phase == 'completed' then
    if run.drained then return false end
    reopen('running')
    run.phase = 'link_collection'
  end
  if run.phase == 'link_collection' and run.started and (is_collected or not args.two_phase) then
    run.phase = 'detail_crawling'
    set_phase(run.phase)
  end
  local status = not run.paused and 'running' or all_quiet() and 'paused' or 'pausing'
  if status ~= run.status then call('HSET', K.state, 'status', status) end
  return not run.paused
end

-- Writes the counters of `state`, and `progress` and `checkpoint`, with all their public fields.
local function publish(run)
  call('HSET', K.state, 'updated_at', timestamp, 'pid', me.pid,
    'links_collected', run.links_collected, 'details_crawled', run.details_crawled)
  call('HSET', K.progress, 'crawled', run.details_crawled,
    'total', math.max(run.links_collected, run.details_crawled),
    'category', call('HGET', K.state, 'current_category') or '',
    'errors', run.errors or 0, 'updated_at', timestamp)
  local checkpoint = {
    phase = run.phase, last_column_id = cjson.null, last_page = cjson.null,
    links_collected = run.links_collected, details_crawled = run.details_crawled,
    saved_at = timestamp,
  }
  extension.checkpoint(checkpoint)
  call('SET', K.checkpoint, readable(checkpoint))
  for topic, text in pairs(me.decisions or {}) do call('HSET', K.meta, 'decided:' .. topic, text) end
end

-- Puts the run at the head of `runs`, in place of an earlier record of it.
local function record_run(run, outcome)
  if (object(call('LINDEX', K.runs, 0)) or {}).id == run.run then call('LPOP', K.runs) end
  local started_at, ended_at = unpack(call('HMGET', K.state, 'started_at', 'updated_at'))
  call('LPUSH', K.runs, readable({
    id = run.run, started_at = started_at or '', ended_at = ended_at or '', outcome = outcome,
    reason = run.aborted or run.closed or '', pages = run.pages or 0, failed = run.faults or 0,
    items = tonumber(call('HGET', K.stats, 'item_scraped_count')) or 0,
  }))
  call('LTRIM', K.runs, 0, RUNS_KEPT - 1)
end

-- At the end of a run, someone must be last. A peer that died a moment ago still looks alive, so
-- a worker leaves only when it is alone or has heard a peer since `since`. Silent peers hold
-- nothing by now, and are removed; one that lives joins again.
local function may_leave(since)
  local alone = true
  for id, worker in pairs(all_workers()) do
    local heard = worker.heard or 0
    if id ~= args.worker then
      if heard > since then return true end
      if heard < now - SILENT_MS then remove_worker(id, false) else alone = false end
    end
  end
  return alone
end

-- `how` is a `Leave` of ops.py. Returns the snapshot that the worker leaves behind, or nil if it
-- must ask again.
local function leave(how)
  me.leases = reclaim(args.worker, -1, false)
  save_me()
  local run = snapshot()
  if how.closed and not (run.aborted or run.drained) then
    call('HSET', K.meta, 'closed', how.closed)
    call('HSET', K.state, 'status', 'stopping')
    run = snapshot()
  end
  if run.status == 'stopping' then call('HDEL', K.state, 'paused') end -- It may be set by hand.
  local ended = run.drained and not run.aborted and how.finished and not journal.is_being_read()
  if ended and not may_leave(how.since) then return nil end
  remove_worker(args.worker, false)
  local last = call('EXISTS', K.heartbeats) == 0
  if how.own_queue and not last then ended = false end -- Its peers have queues of their own.
  if last and run.closed and not (run.aborted or ended or run.phase == 'completed') then
    drop_work()
    call('HSET', K.meta, 'started', 1)
    ended = true
  end
  if ended then
    set_phase('completed')
    call('UNLINK', K.turns)
    call('HSET', K.state, 'completed_at', timestamp,
      'status', (run.faults or 0) > 0 and 'error' or 'completed')
  elseif last and not run.aborted and run.phase ~= 'completed' then
    call('HSET', K.meta, 'broke_down', how.broke_down and run.status ~= 'stopping' and 1 or 0)
    call('HSET', K.state, 'status', 'stopped')
  end
  if last then call('HSET', K.state, 'stopped_at', timestamp) end
  run = snapshot()
  publish(run)
  if ended or last then record_run(run, run.status) end
  -- `retry` would resume a run that has failures, and its feeds would be written again.
  if last and run.phase == 'completed' and run.failed + (run.faults or 0) == 0 then journal.clear() end
  run.flushed = last and not how.persist
  if run.flushed then wipe(1) end
  return run
end
