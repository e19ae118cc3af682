-- revisit.lua: which pages of earlier runs count as new again. See `JoinOptions.revisit` in ops.py.
-- The rule is fixed as a run begins, so that every worker, and a resumed run, follows the same one.
-- A page's history is twice a time, plus 1 if the page then gave an item. Under `lists`
-- and an age, the time is when it was last queued or gave an item. Under `never` and `all`, only
-- the pages that gave no item have a history, which is enough for a later run under `lists`.
-- Defines  revisit: begin, begin_lists, is_all, is_on, is_selective, is_new, marker, has_queued,
--          crawled
--! include lib/seen
local revisit = {}
do
  local LONG_AGO, rule = 1, nil

  local function read_rule()
    if rule then return rule end
    local name, since, has_histories =
      unpack(call('HMGET', K.meta, 'revisit', 'revisit_since', 'has_histories'))
    rule = { name = name, age = tonumber(name), since = tonumber(since) }
    rule.has_histories = has_histories
    rule.is_selective = name == 'lists' or rule.age ~= nil
    return rule
  end

  local function set_rule(name)
    call('HSET', K.meta, 'revisit', name, 'revisit_since', now)
    rule = nil
  end

  local function is_due(name)
    local history = seen.history(name)
    if history == 0 then -- If all lists have one, it gave an item, at an unknown time.
      return rule.age ~= nil or not (rule.has_histories and seen.has('crawled_urls', name))
    end
    local time, gave_item = math.floor(history / 2), history % 2 == 1
    return time < rule.since and (not gave_item or rule.age ~= nil and now - time >= rule.age)
  end

  -- Sets the rule of a new run. `name` is nil for a spider that decides this for itself.
  function revisit.begin(name)
    if not name then return call('HDEL', K.meta, 'revisit', 'has_histories') end
    if name == 'all' then -- It owes nothing to earlier runs, not even their failures.
      seen.clear('visited_urls', 'crawled_urls')
      call('UNLINK', K.failed, K.children)
    end
    if seen.count('crawled_urls') == 0 then call('HSET', K.meta, 'has_histories', 1) end
    set_rule(name)
  end

  -- Has the rest of this run fetch the pages without items once more.
  function revisit.begin_lists()
    set_rule(read_rule().is_selective and rule.name or 'lists')
  end

  function revisit.is_all()
    return read_rule().name == 'all'
  end

  function revisit.is_on()
    return read_rule().is_selective or rule.name == 'all'
  end

  function revisit.is_selective()
    return read_rule().is_selective
  end

  -- Whether a request is to be fetched. If so and `mark` is true, it is not new after this.
  function revisit.is_new(name, alias, mark)
    local is_new = not (alias and seen.has('visited_urls', alias))
    if mark then
      is_new = is_new and seen.add('visited_urls', name)
    else
      is_new = is_new and not seen.has('visited_urls', name)
    end
    if not read_rule().is_selective then return is_new end
    is_new = is_new or is_due(name)
    if is_new and mark then
      seen.add('visited_urls', name) -- It may have been known only by its alias.
      seen.set_history(name, now * 2)
    end
    return is_new
  end

  -- A function of a name and an alias that does what `is_new` does with `mark`, at less cost.
  function revisit.marker()
    local is_plain, key = not (read_rule().is_selective or seen.is_compact()), K.visited_urls
    return function(name, alias)
      if alias or not is_plain then return revisit.is_new(name, alias, true) end
      return call('SADD', key, name) == 1
    end
  end

  -- Whether a link has led to the page of a dead letter from before this run, which replaces it.
  function revisit.has_queued(entry)
    if not (entry.page and revisit.is_on() and entry.ms < rule.since) then return false end
    return seen.has('visited_urls', entry.page)
      and (rule.name == 'all' or seen.history(entry.page) >= rule.since * 2)
  end

  -- Records in their histories what pages gave. The arguments list those fields of their `Ack`s.
  function revisit.crawled(crawled, names, gave_items)
    if not read_rule().name then return end
    for i, url in ipairs(crawled) do
      if rule.is_selective and gave_items[i] then
        seen.set_history(names[i] or url, now * 2 + 1)
      elseif not gave_items[i] and seen.history(url) == 0 then
        seen.set_history(url, LONG_AGO * 2)
      end
    end
  end
end
