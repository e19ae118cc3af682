-- redirects.lua: notices that many pages redirect to the same one, as after a lost log-in.
-- The pages would count as done although they are unread, and the filter hides the repeats.
-- Once the run has logged in, one is enough: it may be the pager that leads to all the rest.
-- They become dead letters instead. When they are retried, they wait in `after_start` until the
-- start requests, which may log in, and all that follows from them are done.
-- Defines  record_redirect, release_after_start
--! include lib/workers
--! include lib/snapshot

-- `redirect` is a `Redirect` of ops.py, which the request of `entry` has met.
local function record_redirect(entry, redirect)
  local MANY, TARGETS_KEPT = 10, 10000
  entry.name, entry.problem = redirect.name, redirect.problem
  local target = redis.sha1hex(redirect.target)
  local earlier = call('HGET', K.redirects, target) or ''
  local lines = (earlier == 'many' and '' or earlier) .. cjson.encode(entry) .. '\n'
  local is_lost = redirect.needs_session and call('HEXISTS', K.meta, 'logged_in') == 1
  if not is_lost and earlier ~= 'many' and select(2, lines:gsub('\n', '')) < MANY then
    if call('HLEN', K.redirects) >= TARGETS_KEPT then call('UNLINK', K.redirects) end
    return call('HSET', K.redirects, target, lines)
  end
  call('HSET', K.redirects, target, 'many')
  call('HSETNX', K.meta, 'redirected', redirect.problem.message)
  for line in lines:gmatch('[^\n]+') do
    local lost = cjson.decode(line)
    lost.problem.again = false
    -- A local request cannot be kept: only a run that revisits its parent makes it again.
    if lost.lane == 'local' then report(lost.problem) else dead_letter(lost, lost.problem) end
  end
end

-- after_start -> waiting, once nothing else is left. A page that a link has led to
-- meanwhile is dropped.
local function release_after_start()
  local BATCH, count = 500, call('LLEN', K.after_start)
  local run = count > 0 and snapshot()
  if not run or run.waiting > count or not run.started or run.leased > 0 then return end
  for _ = 1, math.min(count, BATCH) do
    local entry = read_entry(call('LPOP', K.after_start))
    if entry and not revisit.has_queued(entry)
      and (not entry.name or revisit.is_new(entry.name, nil, true)) then
      give_back(entry)
    else
      children.forget(entry)
    end
  end
end
