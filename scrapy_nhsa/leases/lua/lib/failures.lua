-- failures.lua: the `errors` list, and the dead letters in `failed`.
-- A problem has `type`, `url`, `message` and `fault`; a fault makes the run end as `error`.
-- With `again` false, only an operator's retry queues its entry again.
-- Defines  MOST_DEATHS, report, take_failed, dead_letter, fault, text_of, read_entry, retry,
--          retry_some
--! include lib/queue
--! include lib/revisit
local ERRORS_KEPT, RETRIED_A_CALL = 100, 200

-- One death says little, as it implicates all that the worker held. From SUSPECT deaths on, an
-- entry is delivered alone; two more that it meets alone make it a dead letter.
local MOST_DEATHS = SUSPECT + 2

local function report(problem)
  call('LPUSH', K.errors, readable({
    timestamp = timestamp, type = problem.type, url = problem.url, message = problem.message,
  }))
  call('LTRIM', K.errors, 0, ERRORS_KEPT - 1)
  local count = tonumber(call('HGET', K.state, 'error_count')) or 0
  call('HSET', K.state, 'error_count', count + 1, 'last_error', problem.message)
  if problem.fault then call('HINCRBY', K.meta, 'faults', 1) end
end

-- Takes a record out of `failed`, and its fault off the run.
local function take_failed(field)
  local entry = object(call('HGET', K.failed, field))
  if not (entry and entry.problem) then return nil end
  call('HDEL', K.failed, field)
  if entry.problem.fault and entry.run == call('HGET', K.meta, 'run') then
    call('HINCRBY', K.meta, 'faults', -1)
  end
  return entry
end

-- The arguments that the run's requests are bound to, if any: see `JoinOptions.binds_arguments`.
local function bound_arguments()
  local binds, arguments = unpack(call('HMGET', K.meta, 'binds_arguments', 'arguments'))
  return binds == '1' and arguments or nil
end

-- A local request cannot be kept. Its parent's dead letter carries the fault; without a parent, it
-- is left unseen for the next run's start.
local function fail_local(entry, problem)
  if not fail_parent(entry, problem) then
    report(problem)
    unmark(entry)
  elseif problem.fault and problem.type ~= 'child_error' then
    report({ type = problem.type, url = problem.url, message = problem.message })
  end
end

-- Reports `problem`, and keeps `entry` in `failed`: under `field` if given, in place of any there.
local function dead_letter(entry, problem, field)
  if entry.lane == 'local' then return fail_local(entry, problem) end
  report(problem)
  entry.worker, entry.call, entry.broken, entry.problem = nil, nil, nil, problem
  entry.timestamp, entry.ms, entry.run = timestamp, now, call('HGET', K.meta, 'run')
  entry.arguments = bound_arguments()
  local replaced = field and take_failed(field) or {}
  unmark(replaced)
  children.forget(replaced)
  call('HSET', K.failed, field or entry.id, readable(entry))
end

-- A fault of the entry `member`. Its URL has no login or query, where a secret may stand.
local function fault(kind, member, message)
  local url = (tostring(member):match('%a+://[^%s"?]*') or ''):gsub('//[^/]*@', '//')
  return { type = kind, url = url, message = message, fault = true }
end

-- The message of an error that `pcall` has caught.
local function text_of(failure)
  return tostring(type(failure) == 'table' and failure.err or failure)
end

-- The record in `text`. One that was damaged becomes a dead letter as it stands, and gives nil.
local function read_entry(text)
  local entry = entry_in(text)
  if entry and tonumber(entry.id) and type(entry.member) == 'string'
    and type(entry.lane) == 'string' and type(entry.deaths) == 'number' then
    return entry
  end
  dead_letter({ id = next_id(), lane = 'unknown', member = text, deaths = 0 },
    fault('bad_entry', text, 'a stored record is damaged'))
end

-- failed -> waiting. False if there is no such record. One that killed workers gets one try, alone.
-- It waits in `after_start` (see redirects.lua) if `needs_start` says so of its entry.
local function retry(field, needs_start)
  local entry = take_failed(field)
  if not entry then return false end
  entry.deaths = entry.problem.type == 'killed_worker' and MOST_DEATHS - 1 or 0
  if needs_start(entry) then
    call('RPUSH', K.after_start, cjson.encode(entry))
  else
    entry.name = nil
    give_back(entry)
  end
  return true
end

-- Goes through the failures from before this run, a batch a call. Each is queued again or, if it
-- waits for an operator or for other arguments, reported again: no run is silent about what is
-- still failed.
local function retry_some()
  local cursor, before, run = unpack(call('HMGET', K.meta, 'reviving', 'revive_before', 'run'))
  if not cursor then return end
  local found = call('HSCAN', K.failed, cursor, 'COUNT', RETRIED_A_CALL)
  local arguments, had_shared = bound_arguments(), call('HGET', K.meta, 'had_shared') == '1'
  -- It needs the cookies and attributes that the last run had, or a link may lead to it again.
  local function needs_start(entry)
    return entry.lane == 'url_queue'
      and (had_shared or revisit.is_on() or entry.problem.type == 'redirected')
  end
  for i = 1, #found[2], 2 do
    local field, entry = found[2][i], object(found[2][i + 1])
    if entry and entry.problem and (entry.ms or 0) <= tonumber(before) then
      local is_for_others = arguments and entry.arguments and entry.arguments ~= arguments
      local is_revisited = entry.problem.type == 'redirected' and revisit.is_on()
      if (entry.problem.again ~= false or is_revisited) and not is_for_others then
        retry(field, needs_start)
      elseif entry.run ~= run then
        entry.run, entry.problem.fault = run, entry.problem.fault and not is_for_others
        call('HSET', K.failed, field, readable(entry))
        local remedy = is_for_others and 'a run with its own arguments' or '`scrapy nhsa retry`'
        entry.problem.message = 'still failed, until ' .. remedy .. ': ' .. entry.problem.message
        report(entry.problem)
      end
    end
  end
  if found[1] == '0' then
    call('HDEL', K.meta, 'reviving')
  else
    call('HSET', K.meta, 'reviving', found[1])
  end
end
