-- eviction.lua: notices that a key which holds work has vanished, as when a full Redis evicts it.
-- A worker's script ends by noting which keys exist, and the next script to write compares.
-- The note is the field `present` of `meta`: a 1 or a 0 for each key of LAYOUT.
-- Defines  may_exist, note_keys, check_keys. It is part of base.lua.
local may_exist, note_keys, check_keys
do
  local note, there, absent = redis.pcall('HGET', K.meta, 'present'), {}, {}
  local flags = type(note) == 'string' and { note:byte(1, -1) } or {}
  local YES = 49 -- The byte of "1".
  for i = 1, #LAYOUT do table.insert(flags[i] == YES and there or absent, KEYS[i]) end

  local function is_as_noted()
    return there[1] and absent[1] and call('EXISTS', unpack(there)) == #there
      and call('EXISTS', unpack(absent)) == 0
  end
  local was_as_noted = is_as_noted()

  -- False if the key number `i` is known to have been absent when the script began.
  function may_exist(i)
    return flags[i] == YES or not was_as_noted
  end

  function note_keys()
    if not args.watch_keys then return end
    if is_as_noted() then return call('HSET', K.meta, 'present', note) end
    local found = {}
    for i = 1, #LAYOUT do found[i] = call('EXISTS', KEYS[i]) == 1 and '1' or '0' end
    if call('EXISTS', K.meta) == 1 then call('HSET', K.meta, 'present', table.concat(found)) end
  end

  -- Ends the run as `error` if a key that was noted is gone.
  function check_keys()
    if not flags[1] then return end
    call('HDEL', K.meta, 'present')
    if was_as_noted and args.worker then return end
    local EXPENDABLE = { progress = true, errors = true, checkpoint = true, runs = true, batches = true }
    -- Only a worker empties these, so no operator's command ends the watch over them.
    local WORK = {
      url_queue = true, requests = true, host_queues = true, links_queue = true, leases = true,
      recovered = true, delayed = true, feed_journal = true, pipeline_journal = true,
    }

    -- Without its links a run would be "complete" over documents that it has listed. Between
    -- workers (only a join has `dead`), a restart may have reset Redis's count of evictions.
    -- Otherwise, if Redis has evicted nothing, the key was emptied by hand, which users may do.
    local function is_lost(name)
      local is_unattended = WORK[name] and (args.dead or call('EXISTS', K.heartbeats) == 0)
      if (name == 'links_queue' or is_unattended) and call('EXISTS', K.state) == 1 then return true end
      local info = redis.pcall('INFO', 'stats')
      return type(info) ~= 'string' or not info:find('\nevicted_keys:0\r')
    end

    local watched = {}
    for i, name in ipairs(LAYOUT) do
      watched[i] = flags[i] == YES and WORK[name] and 1 or 0
      if flags[i] == YES and not EXPENDABLE[name] and call('EXISTS', KEYS[i]) == 0 and is_lost(name) then
        local message = 'The key ' .. KEYS[i] .. ' has vanished from Redis: it was evicted or deleted, '
          .. 'so the run is not whole. Set maxmemory-policy to noeviction, and crawl again: that '
          .. 'begins a new run.'
        call('HSET', K.meta, 'evicted', 1, 'aborted', message)
        return call('HSET', K.state, 'status', 'error', 'last_error', message)
      end
    end
    if not args.worker then call('HSET', K.meta, 'present', table.concat(watched)) end
  end
end
