-- snapshot.lua: the run as it stands, as `RunSnapshot` in replies.py reads it.
-- Defines  snapshot
--! include lib/queue
local function snapshot()
  local state, meta = hash(K.state), hash(K.meta)
  local run = {
    now = now, run = meta.run, status = state.status, phase = state.phase,
    paused = state.paused == '1', aborted = meta.aborted, last_error = state.last_error,
    errors = tonumber(state.error_count), faults = tonumber(meta.faults),
    links_collected = seen.count('visited_urls'),
    details_crawled = seen.count('crawled_urls'),
    waiting = call('ZCARD', K.url_queue) + call('ZCARD', K.host_queues)
      + call('ZCARD', K.recovered) + call('ZCARD', K.delayed) + call('LLEN', K.after_start),
    links_waiting = call('LLEN', K.links_queue), messages_waiting = 0,
    leased = call('HLEN', K.leases), failed = call('HLEN', K.failed),
    workers = call('ZCOUNT', K.heartbeats, now, '+inf'), stalled = {}, journals = {}, packed = {},
    forgotten = tonumber(meta.forgotten), extra = extension.snapshot(meta),
    started = meta.started == '1', starter = meta.starter, start_cursor = meta.start_mark,
    owner = meta.owner, why_solo = meta.why_solo, opener = meta.opener,
    attempt = tonumber(meta.attempt),
    redirected = meta.redirected, closed = meta.closed, pages = tonumber(meta.pages),
  }
  for field, text in pairs(meta) do
    if field:find('^stalled:') then run.stalled[field:sub(9)] = text end
    if field:find('^journal:') then run.journals[field:sub(9)] = tonumber(text) end
    if field:find('^packed:') then run.packed[field:sub(8)] = tonumber(text) end
  end
  for _, lane in ipairs(args.lanes) do
    run.messages_waiting = run.messages_waiting + call(KINDS[lane.kind].size, lanes[lane.name].key)
  end
  run.collected = run.started and not meta.reviving and run.waiting + run.leased == 0
  run.compact = seen.is_compact()
  run.converting = run.compact and call('EXISTS', K.visited_urls, K.crawled_urls, K.histories) > 0
  run.drained = run.collected and not run.converting
    and run.links_waiting + run.messages_waiting == 0
  return run
end
