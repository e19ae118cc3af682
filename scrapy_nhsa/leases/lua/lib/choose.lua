-- choose.lua: decides which hosts' requests a worker gets.
-- Of the ready hosts for which it has room, the highest priority goes first; then the host with
-- the least load on that worker; then the one that has waited longest.
-- want     a `LeaseRequest` of ops.py
-- args     interval  milliseconds between the leases of one host's requests, over all workers
-- Defines  choose_requests
--! include lib/hosts
local choose_requests
do
  local LATE_MS = 300 -- A turn taken this late keeps its place: round trips do not lower the rate.

  local function goes_after(a, b)
    if a.level ~= b.level then return a.level > b.level end
    if a.load ~= b.load then return a.load > b.load end
    return a.place > b.place
  end

  local function insert_sorted(queues, queue)
    local low, high = 1, #queues + 1
    while low < high do
      local middle = math.floor((low + high) / 2)
      if goes_after(queues[middle], queue) then low = middle + 1 else high = middle end
    end
    table.insert(queues, low, queue)
  end

  -- The two kinds of `take` return a queue's first entry, and the next one's score.
  local function take_from_host(queue)
    local entry, text, next_score = hosts.first(queue.host)
    if entry then call('ZREM', K.host_queues, text) end
    return entry, next_score
  end

  -- The members leave url_queue together, once all are taken.
  local function take_from_home(queue)
    queue.taken = queue.taken + 1
    local entry, following = queue.entries[queue.taken], queue.entries[queue.taken + 1]
    entry.payload = call('HGET', K.requests, entry.member) or nil
    call('HDEL', K.requests, entry.member)
    return entry, following and following.score
  end

  -- The home host's entries among the first `count` of url_queue. The others are sent away.
  local function home_entries(count)
    local found, entries = call('ZRANGE', K.url_queue, 0, count - 1, 'WITHSCORES'), {}
    for i = 1, #found, 2 do
      if not hosts.send_away(found[i], found[i + 1]) then
        entries[#entries + 1] = { lane = 'url_queue', member = found[i], score = found[i + 1] }
      end
    end
    return entries
  end

  -- Enough queues to fill `count` from, the best one last.
  local function ready_queues(want, count)
    local queues = {}
    local function offer(host, score, queue)
      queue.host, queue.level = host, math.floor(score)
      queue.room, queue.load = want.room[host] or want.default_room, want.load[host] or 0
      if queue.room > 0 then insert_sorted(queues, queue) end
    end
    local entries = home_entries(count)
    local home = entries[1] and hosts.of(entries[1].member)
    if home and not call('ZSCORE', K.turns, home) then
      offer(home, entries[1].score, { take = take_from_home, entries = entries, taken = 0, place = 0 })
    end
    for host, room in pairs(want.room) do -- Busy hosts may stand in front.
      if room <= 0 or (want.load[host] or 0) > 0 then count = count + 1 end
    end
    local ready = call('ZRANGE', K.hosts, 0, count - 1, 'WITHSCORES')
    for i = #ready - 1, 1, -2 do
      offer(ready[i], ready[i + 1], { take = take_from_host, place = i })
    end
    return queues
  end

  local function first_of(queue)
    return queue.entries and queue.entries[queue.taken + 1] or hosts.first(queue.host)
  end

  -- Start requests have the upper half of their priority's scores: see push.lua.
  local function is_start(entry)
    return entry and tonumber(entry.score) % 1 >= 0.5
  end

  local function next_turn(turn, interval)
    if not turn or turn < now - LATE_MS then turn = now - math.max(0, LATE_MS - interval) end
    return turn + interval
  end

  -- Takes up to `count` entries out of their queues, and gives each to `grant`.
  function choose_requests(want, count, grant)
    local interval, unpaced = args.interval, { [''] = true }
    for _, host in ipairs(want.unused_turns) do unpaced[host] = true end
    local turns = hosts.wake(unpaced)
    local queues, served, start_room = ready_queues(want, count), {}, want.start_room or math.huge
    while count > 0 and #queues > 0 do
      local queue = table.remove(queues)
      local is_held_back = start_room <= 0 and is_start(first_of(queue))
      local entry, next_score
      if is_held_back then queue.room = 0 else entry, next_score = queue:take() end
      if not queue.served then served[#served + 1] = queue end
      queue.served = true
      if not is_held_back then queue.level = next_score and math.floor(next_score) end
      if entry then
        if is_start(entry) then start_room = start_room - 1 end
        grant(entry)
        count, queue.room, queue.load = count - 1, queue.room - 1, queue.load + 1
        if interval > 0 and not unpaced[queue.host] then
          queue.turn = next_turn(queue.turn or turns[queue.host], interval)
        end
      end
      if queue.level and queue.room > 0 and (queue.turn or now) <= now then
        insert_sorted(queues, queue)
      end
    end
    for _, queue in ipairs(served) do
      if (queue.taken or 0) > 0 then call('ZREMRANGEBYRANK', K.url_queue, 0, queue.taken - 1) end
      if queue.turn then
        hosts.rest(queue.host, queue.turn)
      elseif not queue.taken then
        hosts.rank(queue.host, queue.level)
      end
    end
  end
end
