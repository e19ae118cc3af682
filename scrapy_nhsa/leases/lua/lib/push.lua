-- push.lua: new -> waiting, unless seen. Marking and queueing are one step.
-- pushes   the `Push`es of ops.py, as a list of values for each field: see `_groups` there.
--          In `seen`, true stands for the member; in `payload`, '' for the one above
-- Defines  push
--! include lib/workers
local ORDER, HALF = 2 ^ 32, 2 ^ 31 -- With priorities up to 2^20, every score is exact.

-- A request's place in its queue: by priority, and then by `id`. Start requests come last.
local function score_of(id, priority, start_order)
  local arrival = id % HALF
  if start_order == 'lifo' or not start_order and args.lifo then arrival = HALF - 1 - arrival end
  return (start_order and HALF + arrival or arrival) / ORDER - priority
end

-- The `parent` of the push `i`. It is seldom needed, and so is not decoded with the rest.
local function parent_of(pushes, i)
  pushes.parent = pushes.parent or cjson.decode(texts(pushes.parents)[1])
  return pushes.parent[i] or nil
end

-- The request is then not seen, if it was marked, and the lease of its parent cannot end as done.
local function push_failed(pushes, i, member, failure)
  local mark, parent_id = pushes.seen[i], parent_of(pushes, i)
  pushes.child[i] = false
  if mark then seen.remove('visited_urls', mark) end
  seen.forget()
  local parent = parent_id and own_lease(parent_id)
  local problem = fault('bad_request', member, 'the request could not be queued: ' .. text_of(failure))
  problem.fault = not parent
  report(problem)
  if not parent then return end
  parent.broken = 'its request for ' .. problem.url .. ' could not be queued'
  call('HSET', K.leases, parent_id, cjson.encode(parent))
end

-- Records the unfiltered requests with their pages. `rows` has each one's `Push.child`.
local function record_children(rows)
  local pages = {}
  for _, child in ipairs(rows) do
    if child then
      pages[child[1]] = pages[child[1]] or {}
      table.insert(pages[child[1]], child[2])
    end
  end
  for id, digests in pairs(pages) do
    local page = own_lease(id)
    if page then
      children.add(page, digests)
      call('HSET', K.leases, id, cjson.encode(page))
    end
  end
end

-- Applies the pushes, and returns how many were repeats. One that raises an error fails alone.
-- A worker that `stands_by` may add no work that no page of its own has caused.
local function push(pushes, stands_by)
  local members, payloads, names = texts(pushes.member), texts(pushes.payload), pushes.seen
  local before, is_new, repeats = next_id(#members) - #members, revisit.marker(), 0
  local for_home, home_rows = {}, {} -- url_queue gets its scores and members last, in one command.
  local row, payload = 0, nil -- The push being applied, and its payload.

  local function push_rest()
    local unfiltered, aliases, locals = pushes.unfiltered, pushes.alias, pushes['local']
    for i = row + 1, #members do
      local member, name = members[i], names[i]
      if name == true then name = member end
      if payloads[i] ~= '' then payload = payloads[i] end
      row, names[i] = i, false -- From here on, `names` has only those that were marked.
      if stands_by and not parent_of(pushes, i) then
        seen.forget()
      elseif unfiltered[i] then
        dead_letter(
          { id = before + i, lane = 'url_queue', member = member, payload = payload,
            score = tostring(-(pushes.priority[i] or 0)), deaths = 0 },
          fault('bad_request', member, unfiltered[i]), redis.sha1hex(member))
      elseif name and not is_new(name, aliases[i]) then
        repeats = repeats + 1
      elseif locals[i] then
        names[i] = name
        local score = score_of(before + i, pushes.priority[i] or 0, pushes.start_order[i])
        -- Its `call` is 0, so that it stays leased if the reply is lost: no push is applied twice.
        call('HSET', K.leases, locals[i], cjson.encode({
          id = before + i, lane = 'local', member = member, deaths = 0, worker = args.worker, call = 0,
          parent = parent_of(pushes, i), marks = name and { name } or nil,
          score = string.format('%.17g', score),
        }))
        count_leases(1)
      else
        names[i] = name
        local score = score_of(before + i, pushes.priority[i] or 0, pushes.start_order[i])
        if enqueue(member, payload, score, for_home) then home_rows[#home_rows + 1] = i end
      end
    end
  end

  repeat
    local ok, failure = pcall(push_rest)
    if not ok then push_failed(pushes, row, members[row], failure) end
  until ok
  local ok, failure = pcall(call_with, 'ZADD', K.url_queue, for_home)
  for n, i in ipairs(ok and {} or home_rows) do
    call('ZREM', K.url_queue, for_home[2 * n])
    call('HDEL', K.requests, for_home[2 * n])
    push_failed(pushes, i, members[i], failure)
  end
  if pushes.child[1] ~= nil then record_children(pushes.child) end
  return repeats
end
