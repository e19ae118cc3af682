-- snapshot.lua: the run as it stands, as `RunSnapshot` in replies.py reads it.
-- Defines  snapshot, standing
--! include lib/queue

-- Also says whether nothing is left but `links_queue` and the other lanes.
local function snapshot()
  local state, meta, elsewhere = hash(K.state), hash(K.meta), call('ZCARD', K.host_queues)
  local run = {
    now = now, run = meta.run, status = state.status, phase = state.phase,
    paused = state.paused == '1', aborted = meta.aborted, last_error = state.last_error,
    errors = tonumber(state.error_count), faults = tonumber(meta.faults),
    links_collected = seen.count('visited_urls'),
    details_crawled = seen.count('crawled_urls'),
    waiting = call('ZCARD', K.url_queue) + elsewhere
      + call('ZCARD', K.recovered) + call('ZCARD', K.delayed) + call('LLEN', K.after_start),
    has_other_hosts = elsewhere > 0,
    links_waiting = call('LLEN', K.links_queue), messages_waiting = 0,
    leased = call('HLEN', K.leases), failed = call('HLEN', K.failed),
    workers = call('ZCOUNT', K.heartbeats, now, '+inf'), stalled = {}, journals = {}, packed = {},
    forgotten = tonumber(meta.forgotten), extra = extension.snapshot(meta),
    started = meta.started == '1', starter = meta.starter, start_cursor = meta.start_mark,
    owner = meta.owner, why_solo = meta.why_solo, opener = meta.opener,
    attempt = tonumber(meta.attempt), stop_asked = meta.stop_asked == '1',
    redirected = meta.redirected, closed = meta.closed, pages = tonumber(meta.pages),
  }
  for field, text in pairs(meta) do
    if field:find(':', 1, true) then
      local kind, name = field:match('(.-):(.*)')
      if kind == 'stalled' then run.stalled[name] = text end
      if kind == 'journal' then run.journals[name] = tonumber(text) end
      if kind == 'packed' then run.packed[name] = tonumber(text) end
    end
  end
  for _, lane in ipairs(args.lanes) do
    run.messages_waiting = run.messages_waiting + call(KINDS[lane.kind].size, lanes[lane.name].key)
  end
  run.compact = seen.is_compact()
  run.converting = run.compact and call('EXISTS', K.visited_urls, K.crawled_urls, K.histories) > 0
  local is_collected = run.started and not meta.reviving and run.waiting + run.leased == 0
  run.drained = is_collected and not run.converting and run.links_waiting + run.messages_waiting == 0
  return run, is_collected
end

-- As `snapshot`, but while requests wait it has only the fields that decide a run's next step.
local function standing()
  if call('EXISTS', K.url_queue, K.host_queues) == 0 then return snapshot() end
  local status, phase, paused = unpack(call('HMGET', K.state, 'status', 'phase', 'paused'))
  local aborted, started, starter, owner, opener =
    unpack(call('HMGET', K.meta, 'aborted', 'started', 'starter', 'owner', 'opener'))
  return {
    status = status, phase = phase, paused = paused == '1', aborted = aborted, started = started == '1',
    starter = starter, owner = owner, opener = opener,
  }
end
