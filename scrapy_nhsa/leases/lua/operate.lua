-- operate.lua: the changes that an operator makes to a crawl, by `RunAdmin` in admin.py.
-- args     action   one of ACTIONS. Each says which further arguments it takes
-- Result   {count}  of the entries or members that it has changed
-- Refused  "type", "format", "absent"
--! include lib/failures
local refusal = unusable() or begin_writing()
if refusal then return refusal end
local ACTIONS, count = {}, 0
local is_idle = call('ZCOUNT', K.heartbeats, now, '+inf') == 0

-- What they would otherwise write into `state` by hand. `how` is "pause", "resume" or "stop".
function ACTIONS.steer()
  if call('EXISTS', K.state) == 0 then return { refused = 'absent' } end
  if args.how == 'pause' then
    call('HSET', K.state, 'paused', 1)
  else
    call('HDEL', K.state, 'paused') -- A stop ends the pause too.
  end
  if args.how == 'stop' and not is_idle then
    call('HSET', K.state, 'status', 'stopping')
    call('HSET', K.meta, 'stop_asked', 1)
  end
end

-- failed -> waiting, for the fields `ids` of `failed`. Those no longer there are passed over.
function ACTIONS.retry()
  local function needs_start(entry)
    return is_idle and entry.problem.type == 'redirected'
  end
  for _, id in ipairs(args.ids) do
    if retry(id, needs_start) then count = count + 1 end
  end
  if count == 0 then return end
  if call('EXISTS', K.feed_journal, K.outputs) > 0 then call('HSET', K.outputs, 'retried', 1) end
  if is_idle then call('HSET', K.meta, 'retried', 1) end
  if is_idle and call('EXISTS', K.after_start) == 1 then call('HSET', K.meta, 'log_in_again', 1) end
end

-- failed -> gone, likewise. The run no longer counts their faults.
function ACTIONS.discard()
  for _, id in ipairs(args.ids) do
    local entry = take_failed(id)
    children.forget(entry)
    if entry or call('HDEL', K.failed, id) == 1 then count = count + 1 end
  end
end

-- Takes `urls` out of the two sets; or, without them, every member out of visited_urls.
function ACTIONS.forget()
  if not args.urls then
    count = seen.count('visited_urls')
    seen.clear('visited_urls')
  end
  for _, url in ipairs(args.urls or {}) do
    if seen.remove('visited_urls', url) then count = count + 1 end
    if seen.remove('crawled_urls', url) then count = count + 1 end
  end
  if count > 0 then seen.forget() end
end

-- Has `links` crawled, whether or not they were before. Each is an entry for links_queue.
function ACTIONS.queue_links()
  for _, link in ipairs(args.links) do
    link.collected_at, count = timestamp, count + 1
    seen.add('visited_urls', link.url)
    seen.remove('crawled_urls', link.url)
    call('LPUSH', K.links_queue, readable(link))
  end
end

return cjson.encode(ACTIONS[args.action]() or { count = count })
