-- solo.lua: the times when only one worker may work. `args.solo` is a `SoloTerms` of ops.py.
-- A spider that keeps state runs on the worker `owner` of `meta`, while the others stand by. The
-- state dies with that worker, so the run then starts over, under its id. `owner` may also be:
--   nobody    the run must start over
--   anybody   it has started over, and goes to the first worker that is ready
-- A resumed run that had logged in does so again on the worker `opener`, while the others wait.
-- Defines  solo
--! include lib/lifecycle
--! include lib/shared
local solo = {}
do
  local said = args.solo or {}
  me.closing = said.closing or nil

  local function is_alive(worker)
    return call('ZSCORE', K.heartbeats, worker)
  end

  local function has_finished()
    return call('HEXISTS', K.meta, 'owner_finished') == 1
  end

  function solo.begin()
    call('HDEL', K.meta, 'owner', 'why_solo', 'owner_finished', 'attempt', 'opener')
  end

  -- Where a run fetches only what is new, its queue and its items must stay.
  local function reset(forgets)
    if forgets and revisit.is_all() then
      drop_work()
      seen.clear('visited_urls', 'crawled_urls')
      call('UNLINK', K.failed, K.stats, K.redirects)
      call('HDEL', K.meta, 'faults', 'pages', 'redirected', 'logged_in')
      journal.start_over()
    else
      revisit.begin_lists()
    end
    call('HDEL', K.meta, 'started', 'start_mark', 'starter', 'opener', 'owner_finished')
    call('HINCRBY', K.meta, 'attempt', 1)
    seen.forget()
    call('HSET', K.meta, 'owner', 'anybody')
    set_phase('link_collection')
  end

  -- As the first worker joins an unfinished run.
  function solo.resume()
    if not said.watches then call('HDEL', K.meta, 'owner') end
    if call('HEXISTS', K.meta, 'owner') == 1 then
      reset(said.forgets)
    elseif args.solo and call('HEXISTS', K.shared, 'login:needed') == 1 then
      call('HSET', K.meta, 'opener', 'anybody')
    end
  end

  -- The first worker to change its state has the only true one, unless another is issuing the start.
  function solo.claim()
    if not said.claim then return end
    local owner, started, starter = unpack(call('HMGET', K.meta, 'owner', 'started', 'starter'))
    if owner and owner ~= args.worker then return end
    local is_whole = said.claim == 'whole' and (started or not starter or starter == args.worker)
    call('HSET', K.meta, 'owner', is_whole and args.worker or 'nobody',
      'why_solo', said.why, 'decided:workers', said.why)
  end

  function solo.stands_by()
    local owner = call('HGET', K.meta, 'owner')
    return owner and owner ~= args.worker
  end

  -- What a worker that stands by may not do: add items that no page of its own has given, or add
  -- the counts of an earlier attempt to the next.
  function solo.is_void(op)
    return op.op == 'AddItems' or op.op == 'MergeStats' and call('HGET', K.meta, 'owner') == 'anybody'
  end

  function solo.needs_start_over(run)
    if not run.owner or run.owner == 'anybody' or is_alive(run.owner) then return false end
    if run.drained and has_finished() then return false end
    if not said.watches then call('HDEL', K.meta, 'owner') end
    return said.watches
  end

  -- Every worker is removed, and so drops all that it holds and joins again.
  function solo.start_over()
    for worker in pairs(all_workers()) do remove_worker(worker, false) end
    reset(said.forgets)
  end

  function solo.may_work(run)
    if run.owner == 'anybody' and said.is_ready then call('HSET', K.meta, 'owner', args.worker) end
    if run.opener == args.worker and said.has_logged_in then
      call('HDEL', K.meta, 'opener')
    elseif run.opener then
      if not is_alive(run.opener) then call('HSET', K.meta, 'opener', args.worker) end
      return false
    end
    return not solo.stands_by()
  end

  -- `how` is a `Leave` of ops.py. The run cannot end before the spider with the state has closed.
  function solo.leave(how)
    if not solo.stands_by() then
      if how.finished and call('HEXISTS', K.meta, 'owner') == 1 then
        call('HSET', K.meta, 'owner_finished', 1)
      end
    elseif not (how.closed or has_finished()) then
      how.finished = false
    end
  end

  -- The owner may yield more once it is idle, so the others stand by until it closes.
  function solo.is_drained(run)
    return run.drained and (not run.owner or run.owner == args.worker or has_finished()
      or worker_record(run.owner).closing == true)
  end
end
