-- seen.lua: what the crawl has visited and crawled. Every use of the two sets goes through here.
-- set      'visited_urls' or 'crawled_urls'
-- A compact crawl keeps a flag for each set in the name's record of `digests`. Members that are
-- still in the sets count too, until `convert_some` has moved them.
-- Defines  seen: is_compact, make_compact, has, add, add_all, remove, forget, count, history,
--          set_history, clear, convert_some
--! include lib/digests
local seen = {}
do
  local FLAGS, CONVERTED_A_CALL = { visited_urls = 1, crawled_urls = 2 }, 200

  function seen.is_compact()
    return digests.buckets() > 0
  end

  function seen.make_compact()
    if not seen.is_compact() then digests.begin() end
  end

  -- Sets or clears the flag of `set`, and says whether that changed it.
  local function set_flag(set, name, on)
    local record = digests.read(name)
    if (bit.band(record.flags, FLAGS[set]) > 0) == on then return false end
    record.flags = bit.bxor(record.flags, FLAGS[set])
    digests.write(record)
    call('HINCRBY', K.digests, set, on and 1 or -1)
    return true
  end

  function seen.has(set, name)
    return call('SISMEMBER', K[set], name) == 1
      or seen.is_compact() and bit.band(digests.read(name).flags, FLAGS[set]) > 0
  end

  -- Returns true if `name` is new to the set.
  function seen.add(set, name)
    if not seen.is_compact() then return call('SADD', K[set], name) == 1 end
    return call('SISMEMBER', K[set], name) == 0 and set_flag(set, name, true)
  end

  function seen.add_all(set, names)
    if not seen.is_compact() then return call_with('SADD', K[set], names) end
    for _, name in ipairs(names) do seen.add(set, name) end
  end

  -- Returns true if `name` was in the set.
  function seen.remove(set, name)
    local was_member = call('SREM', K[set], name) == 1
    return seen.is_compact() and set_flag(set, name, false) or was_member
  end

  -- Has the workers drop what they remember as queued.
  function seen.forget()
    call('HINCRBY', K.meta, 'forgotten', 1)
  end

  function seen.count(set)
    return call('SCARD', K[set]) + (seen.is_compact() and call('HGET', K.digests, set) or 0)
  end

  -- A page's history (see revisit.lua): a whole number below 2^48, or 0. It is in neither set.
  function seen.history(name)
    return tonumber(call('HGET', K.histories, name))
      or seen.is_compact() and digests.read(name).history or 0
  end

  -- A history of 0 is not stored. Any other costs a compact crawl nothing for a seen name.
  function seen.set_history(name, history)
    if history > 0 and not seen.is_compact() then
      return call('HSET', K.histories, name, history)
    end
    call('HDEL', K.histories, name)
    if not seen.is_compact() then return end
    local record = digests.read(name)
    record.history = history
    digests.write(record)
  end

  -- Empties the sets that are named, and the histories. A compact crawl always empties both sets.
  function seen.clear(...)
    for _, set in ipairs({ ... }) do call('UNLINK', K[set]) end
    call('UNLINK', K.histories)
    if not seen.is_compact() then return end
    call('UNLINK', K.visited_urls, K.crawled_urls)
    digests.begin()
  end

  -- Moves a batch of members and histories to the digests. Returns true if more are left.
  function seen.convert_some()
    if not seen.is_compact() then return false end
    for _, set in ipairs({ 'visited_urls', 'crawled_urls' }) do
      for _, name in ipairs(call('SPOP', K[set], CONVERTED_A_CALL)) do set_flag(set, name, true) end
    end
    if call('EXISTS', K.histories) == 1 then
      local cursor = call('HGET', K.digests, 'cursor') or 0
      local found = call('HSCAN', K.histories, cursor, 'COUNT', CONVERTED_A_CALL)
      for i = 1, #found[2], 2 do seen.set_history(found[2][i], tonumber(found[2][i + 1]) or 0) end
      call('HSET', K.digests, 'cursor', found[1])
    end
    return call('EXISTS', K.visited_urls, K.crawled_urls, K.histories) > 0
  end
end
