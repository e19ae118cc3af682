-- eviction.lua: notices that a key which holds work has vanished, as when a full Redis evicts it.
-- A worker's script ends by noting which of them exist, and the next script to write compares.
-- Defines  note_keys, check_keys. It is part of base.lua.
local EVICTED = ' has vanished from Redis: it was evicted or deleted, so the run is not whole. '
  .. 'Set maxmemory-policy to noeviction, and crawl again: that begins a new run.'
local note_keys, check_keys
do
  local EXPENDABLE = { progress = true, errors = true, checkpoint = true, runs = true, batches = true }
  -- Only a worker empties these, so no operator's command ends the watch over them.
  local WORK = {
    url_queue = true, requests = true, host_queues = true, links_queue = true, leases = true,
    recovered = true, delayed = true, feed_journal = true, pipeline_journal = true,
  }

  function note_keys()
    if not args.watch_keys or call('EXISTS', K.meta) == 0 then return end
    local present = {}
    for i, name in ipairs(LAYOUT) do
      if not EXPENDABLE[name] and call('EXISTS', KEYS[i]) == 1 then present[#present + 1] = name end
    end
    call('HSET', K.meta, 'present', table.concat(present, ' '))
  end

  -- If Redis says that it has evicted nothing, the key was emptied by hand, which users may do.
  local function may_have_evicted()
    local info = redis.pcall('INFO', 'stats')
    return type(info) ~= 'string' or not info:find('\nevicted_keys:0\r')
  end

  -- Without its links a run would be "complete" over documents that it has listed. Between
  -- workers (only a join has `dead`), a restart may have reset Redis's count of evictions.
  local function is_lost(name)
    local is_unattended = WORK[name] and (args.dead or call('EXISTS', K.heartbeats) == 0)
    local is_needed = (name == 'links_queue' or is_unattended) and call('EXISTS', K.state) == 1
    return is_needed or may_have_evicted()
  end

  -- Ends the run as `error` if a key that was noted is gone.
  function check_keys()
    local present = redis.pcall('HGET', K.meta, 'present')
    if type(present) ~= 'string' then return end
    call('HDEL', K.meta, 'present')
    local watched = {}
    for name in present:gmatch('%S+') do
      if WORK[name] then watched[#watched + 1] = name end
      local is_gone = K[name] and not existed[K[name]] and call('EXISTS', K[name]) == 0
      if is_gone and is_lost(name) then
        local message = 'The key ' .. K[name] .. EVICTED
        call('HSET', K.meta, 'evicted', 1, 'aborted', message)
        return call('HSET', K.state, 'status', 'error', 'last_error', message)
      end
    end
    if not args.worker then call('HSET', K.meta, 'present', table.concat(watched, ' ')) end
  end
end
