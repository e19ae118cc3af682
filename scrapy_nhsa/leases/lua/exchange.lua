-- exchange.lua: a worker's one round trip. Applies its operations in order, then leases.
-- Being one script, it is replicated whole or not at all: an acknowledgement never outlives the
-- pushes before it. An operation that raises an error fails alone, and is reported.
-- args     worker, generation, lease_ms, info, lanes, two_phase, lifo, interval
--          sequence  a number that grows with every attempt
--          answered  the last attempt whose reply arrived. Until one does, `ops` stay the same
--          ops       as `to_wire` in ops.py gives them
--          sharing   a `Sharing`
--          solo      a `SoloTerms`
--          want      a `LeaseRequest`
--          publish   whether to refresh `progress` and `checkpoint`
--          force     whether to queue requests even if Redis is full
--          totals    whether to give the run's stats. If false, they are given once it is drained
--          leave     a `Leave`
-- Result   a `Reply` of replies.py. Its leases follow it, as their records in `leases`
-- Refused  "type", "format", "flushed"
--          "stale"  the worker was removed, or Redis has lost calls that it answered. Its leases
--                   are back in the queue, which is whole as of some earlier call; join again
--          "started_over"  the same, in a run whose spider keeps state
--          "late"   an attempt that the worker has already given up on
--! include lib/base
return (function() -- Lua makes the functions below faster if base.lua's names are outside.
--! include lib/heartbeat
--! include lib/lifecycle
--! include lib/push
--! include lib/ack
--! include lib/lease
--! include lib/solo
--! include lib/stats
--! extension
local refusal = unusable() or unusable_lane()
if refusal then return refusal end
local outage, full = begin_writing()
if outage then return outage end
if call('HGET', K.meta, 'generation') ~= args.generation or call('EXISTS', K.state) == 0 then
  return cjson.encode({ refused = 'flushed' })
end
local before = worker_record(args.worker)
if not before.call or before.call < args.answered then
  remove_worker(args.worker, false)
  return cjson.encode({ refused = solo.stands_by() and 'started_over' or 'stale' })
end
if before.call >= args.sequence then return cjson.encode({ refused = 'late' }) end

local reply, stands_by = { repeats = 0, full = full, ['local'] = {} }, nil
local OPERATIONS = {
  Ack = ack, Fail = fail, Release = release, ResetCrashCount = reset_crash_count,
  MergeStats = merge_stats, SaveProgress = journal.save_progress,
}

local function apply(op)
  if stands_by and solo.is_void(op) then return end
  local ok, failure = pcall(OPERATIONS[op.op], op)
  if ok then return end
  op.error = text_of(failure)
  if op.op ~= 'MergeStats' then return ending_failed(op) end
  report({ type = 'script_error', url = '', message = 'stats were not written: ' .. op.error })
end

local function is_starter(op)
  return op.starter == args.worker and op.starter == call('HGET', K.meta, 'starter')
end

function OPERATIONS.AddItems(op)
  if op.starter and not is_starter(op) then return end -- The new starter gives them again.
  journal.add(op.items)
  if op.start_cursor then call('HSET', K.meta, 'start_mark', op.start_cursor) end -- As in format 1.
end

function OPERATIONS.EndStart(op)
  if is_starter(op) then call('HSET', K.meta, 'started', 1) end
end

function OPERATIONS.Report(op)
  report(op.problem)
end

function OPERATIONS.Abort(op)
  if call('HSETNX', K.meta, 'aborted', op.problem.message) == 1 then report(op.problem) end
  call('HSET', K.state, 'status', 'error')
end

local function apply_all()
  stands_by = solo.stands_by()
  for _, op in ipairs(args.ops) do
    if op.op == 'Pushes' then
      reply.repeats = reply.repeats + push(op, stands_by)
    elseif op.op == 'Acks' then
      local ok, is_done = pcall(ack_all, op) -- An error comes again, and is reported for its own ack.
      for _, each in ipairs(ok and is_done and {} or each_ack(op)) do apply(each) end
    else
      apply(op)
    end
  end
end

local function needs_room()
  for _, op in ipairs(args.ops) do
    if op.op == 'Pushes' or op.items and op.op ~= 'SaveProgress' then return true end
  end
  return false
end

local reply_was_lost = before.call > args.answered
local already_applied = reply_was_lost and not before.postponed
reply.postponed = full and not already_applied and not args.force and needs_room()
-- Saved now in case of an error below: without the number of its leases, which may then be wrong,
-- and as postponed, so that the next attempt does not skip operations that were never applied.
me.call, me.heard, me.postponed = args.sequence, now, not already_applied or nil
save_me()
me.postponed = reply.postponed or nil
me.leases = reply_was_lost and reclaim(args.worker, args.answered, false) or before.leases
beat()
local is_sorting, is_converting = hosts.sort_some(), seen.convert_some()
reply.tidying = is_sorting or is_converting
solo.claim()
reply.shared = args.sharing and share(args.sharing)
if not (already_applied or reply.postponed) then apply_all() end
for _, op in ipairs(reply.postponed and {} or args.ops) do
  for _, id in ipairs(op['local'] or {}) do
    local record = id and call('HGET', K.leases, id)
    if id then reply['local'][id] = record and entry_in(record).score end
  end
end
expire_workers()

if args.leave then
  solo.leave(args.leave)
  save_me()
  local left_behind = leave(args.leave)
  reply.snapshot, reply.left = left_behind or snapshot(), left_behind ~= nil
  note_keys()
  return cjson.encode(reply)
end

wake_delayed()
retry_some()
release_after_start()
local run, is_collected = standing()
local is_taking = advance(run, is_collected) and args.want and not (reply.shared and reply.shared.more)
if is_taking and solo.needs_start_over(run) then
  solo.start_over()
  note_keys()
  return cjson.encode({ refused = 'started_over' })
elseif is_taking and solo.may_work(run) then
  if args.want.start and not run.started
    and not (run.starter and call('ZSCORE', K.heartbeats, run.starter)) then
    call('HSET', K.meta, 'starter', args.worker)
  end
  lease(args.want, run.phase)
end
hosts.record_size()
save_me()
reply.snapshot = snapshot()
reply.snapshot.drained = solo.is_drained(reply.snapshot)
if args.publish then publish(reply.snapshot) end
if args.totals or args.totals == false and reply.snapshot.drained then reply.stats = hash(K.stats) end
note_keys()
return { cjson.encode(reply), granted }
end)()
