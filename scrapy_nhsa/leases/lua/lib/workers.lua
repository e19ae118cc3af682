-- workers.lua: the workers' records, and leased -> waiting for those that have left or died.
-- A lease lasts as long as its worker's heartbeat, so one write renews them all.
-- A worker's record is what it says of itself (`args.info`), and:
--   call, heard   the sequence number and the time of its latest exchange
--   postponed     whether that exchange may have left its operations undone
--   leases        how many it holds; absent if that is not known
-- Defines  me, worker_record, all_workers, own_lease, count_leases, save_me, reclaim,
--          remove_worker, expire_workers
--! include lib/failures
local me = args.info

local function worker_record(worker)
  return object(call('HGET', K.workers, worker)) or {}
end

local function all_workers()
  local records = {}
  for id, text in pairs(hash(K.workers)) do records[id] = object(text) or {} end
  return records
end

-- The entry of the lease `id`, if this worker holds it.
local function own_lease(id)
  local entry = entry_in(call('HGET', K.leases, id))
  return entry and entry.worker == args.worker and entry or nil
end

local function count_leases(change)
  me.leases = me.leases and me.leases + change
end

local function save_me()
  call('HSET', K.workers, args.worker, cjson.encode(me))
end

-- Takes back the leases that `worker` was granted after its call number `after`, and returns how
-- many it keeps. This reads every lease of the run, unless the worker is known to hold none.
local function reclaim(worker, after, died)
  if worker_record(worker).leases == 0 then return 0 end
  local taken, kept = {}, 0
  for id, text in pairs(hash(K.leases)) do
    local entry = read_entry(text)
    if not entry or entry.worker == worker and entry.call > after then
      call('HDEL', K.leases, id)
      taken[#taken + 1] = entry
    elseif entry.worker == worker then
      kept = kept + 1
    end
  end
  table.sort(taken, function(a, b) return a.id > b.id end) -- Lists get their order back.
  for _, entry in ipairs(taken) do
    entry.deaths = entry.deaths + (died and 1 or 0)
    if entry.deaths < MOST_DEATHS then
      give_back(entry)
    else
      local why = ' workers died or stalled with this request, the last with no other'
      dead_letter(entry, fault('killed_worker', entry.member, entry.deaths .. why))
    end
  end
  return kept
end

local function remove_worker(worker, died)
  reclaim(worker, -1, died)
  call('ZREM', K.heartbeats, worker)
  call('HDEL', K.workers, worker)
  call('HDEL', K.meta, 'stalled:' .. worker)
end

local function expire_workers()
  for _, worker in ipairs(call('ZRANGEBYSCORE', K.heartbeats, '-inf', now, 'LIMIT', 0, 10)) do
    remove_worker(worker, true)
  end
end
