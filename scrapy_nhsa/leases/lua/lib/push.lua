-- push.lua: new -> waiting, unless seen. Marking and queueing are one step.
-- op       a `Push` of ops.py
-- Defines  score_of, push, push_failed
--! include lib/workers
local ORDER = 2 ^ 32 -- With priorities up to 2^20, every score is exact.

-- A request's place in its queue: by priority, and then by `id`. Start requests come last.
local function score_of(id, priority, lifo, start_order)
  local half = ORDER / 2
  if start_order then lifo = start_order == 'lifo' end
  local arrival = lifo and half - 1 - id % half or id % half
  return (start_order and half + arrival or arrival) / ORDER - priority
end

-- Its `call` is 0, so that it stays leased if the reply is lost: the push is not applied again.
local function lease_locally(op)
  call('HSET', K.leases, op['local'], cjson.encode({
    id = next_id(), lane = 'local', member = op.member, deaths = 0, worker = args.worker, call = 0,
    parent = op.parent, marks = op.seen and { op.seen },
  }))
  count_leases(1)
end

-- Returns false for a repeat.
local function push(op)
  if op.unfiltered then
    dead_letter(
      { id = next_id(), lane = 'url_queue', member = op.member, payload = op.payload,
        score = tostring(-op.priority), deaths = 0 },
      { type = 'bad_request', url = url_in(op.member), message = op.unfiltered, fault = true },
      redis.sha1hex(op.member))
    return true
  end
  if op.seen then
    if not revisit.is_new(op.seen, op.alias, true) then return false end
    op.marked = true
  end
  if op['local'] then
    lease_locally(op)
    return true
  end
  enqueue(op.member, op.payload, score_of(next_id(), op.priority or 0, args.lifo, op.start_order))
  return true
end

-- After `push` has raised: the request is not seen, and the lease of its parent cannot end as done.
local function push_failed(op, message)
  if op.marked then seen.remove('visited_urls', op.seen) end
  call('HINCRBY', K.meta, 'forgotten', 1) -- The worker remembers it as queued.
  local parent = op.parent and object(call('HGET', K.leases, op.parent))
  local is_held = parent and parent.worker == args.worker
  message = 'the request could not be queued: ' .. message
  report({ type = 'bad_request', url = url_in(op.member), message = message, fault = not is_held })
  if is_held then
    parent.broken = 'its request for ' .. url_in(op.member) .. ' could not be queued'
    call('HSET', K.leases, op.parent, cjson.encode(parent))
  end
end
