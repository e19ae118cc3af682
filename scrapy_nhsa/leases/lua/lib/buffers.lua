-- buffers.lua: lets a run end although its last pages wait in item buffers.
-- Such pages are acknowledged when their worker closes its pipelines, and it closes them when it
-- is told that the run is drained. A worker says in `args.info`:
--   buffering     all its leases wait for that
--   start_waits   it has issued the start requests, and some of them wait for that
-- Of the workers that hold leases, the one with the highest id is told last, and the others only
-- once it has been heard. So if one is dead, or dies as it closes, another is there to take over.
-- Defines  reset_crash_count, allow_for_buffers
--! include lib/workers

-- `op` is a `ResetCrashCount` of ops.py. If the worker dies now, the entry has met no death.
local function reset_crash_count(op)
  local entry = object(call('HGET', K.leases, op.lease))
  if entry and entry.worker == args.worker then
    entry.deaths = -1
    call('HSET', K.leases, op.lease, cjson.encode(entry))
  end
end

-- Changes the snapshot `run` for this worker, whose previous call was at the time `since`.
local function allow_for_buffers(run, since)
  if not me.buffering or run.waiting > 0 or call('HEXISTS', K.meta, 'reviving') == 1 then
    return run
  end
  local workers, last, holders = all_workers(), '', 0
  workers[args.worker] = me
  if not (run.started or (workers[run.starter] or {}).start_waits) then return run end
  for id, worker in pairs(workers) do
    if worker.leases ~= 0 then
      if not worker.buffering then return run end
      last, holders = id > last and id or last, holders + 1
    end
  end
  run.collected = true
  if me.leases ~= 0 and holders > 0 and run.links_waiting + run.messages_waiting == 0 then
    run.drained = holders == 1 or last ~= args.worker and (workers[last].heard or 0) > (since or now)
  end
  return run
end
