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

  -- A queue's first entry that is not taken yet, its member of host_queues, and the next one's score.
  local function first_of(queue)
    if not queue.entries then return hosts.first(queue.host, queue.taken) end
    local entry, following = queue.entries[queue.taken + 1], queue.entries[queue.taken + 2]
    return entry, nil, following and following.score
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

  -- Enough queues to fill `count` from, the best one last; and the home host's, ready or not.
  local function ready_queues(want, count)
    local queues = {}
    local function offer(host, score, queue)
      queue.host, queue.level = host, math.floor(score)
      queue.room, queue.load = want.room[host] or want.default_room, want.load[host] or 0
      if queue.room > 0 then insert_sorted(queues, queue) end
    end
    local home = { entries = home_entries(count), place = 0, taken = 0 }
    local first = home.entries[1]
    local host = first and hosts.of(first.member)
    if host and not call('ZSCORE', K.turns, host) then offer(host, first.score, home) end
    for host, room in pairs(want.room) do -- Busy hosts may stand in front.
      if room <= 0 or (want.load[host] or 0) > 0 then count = count + 1 end
    end
    local ready = call('ZRANGE', K.hosts, 0, count - 1, 'WITHSCORES')
    for i = #ready - 1, 1, -2 do
      offer(ready[i], ready[i + 1], { place = i, taken = 0 })
    end
    return queues, home
  end

  -- Start requests have the upper half of their priority's scores: see push.lua.
  local function is_start(entry)
    return tonumber(entry.score) % 1 >= 0.5
  end

  local function next_turn(turn, interval)
    if not turn or turn < now - LATE_MS then turn = now - math.max(0, LATE_MS - interval) end
    return turn + interval
  end

  -- Both ways to choose return the entries, and raise `taken` of the queues that they come from.
  -- `start_room` is how many start requests may be among them, or nil for any number.
  local function choose_from_home(home, count, start_room)
    local chosen = {}
    for i = 1, math.min(count, home.room, #home.entries) do
      if start_room and is_start(home.entries[i]) then
        if start_room <= 0 then break end
        start_room = start_room - 1
      end
      chosen[i] = home.entries[i]
    end
    home.taken = #chosen
    return chosen
  end

  -- Also returns the queues that it has looked at, and the entries' members of host_queues.
  local function choose_from_all(queues, count, start_room, turns, unpaced)
    local chosen, served, members = {}, {}, {}
    while #chosen < count and #queues > 0 do
      local queue = table.remove(queues)
      if queue.taken == 0 then served[#served + 1] = queue end
      local entry, member, next_score = first_of(queue)
      local needs_start_room = entry and start_room and is_start(entry)
      if not entry then
        queue.level = nil
      elseif not needs_start_room or start_room > 0 then
        if needs_start_room then start_room = start_room - 1 end
        chosen[#chosen + 1], members[#members + 1] = entry, member
        queue.taken, queue.room, queue.load = queue.taken + 1, queue.room - 1, queue.load + 1
        queue.level = next_score and math.floor(next_score)
        if args.interval > 0 and not unpaced[queue.host] then
          queue.turn = next_turn(queue.turn or turns[queue.host], args.interval)
        end
        if queue.level and queue.room > 0 and (queue.turn or now) <= now then
          insert_sorted(queues, queue)
        end
      end
    end
    return chosen, served, members
  end

  -- Gives the entries that were taken from `home` their payloads, and returns their members.
  local function read_payloads(home)
    local members = {}
    for i = 1, home.taken do members[i] = home.entries[i].member end
    local payloads = call_with('HMGET', K.requests, members)
    for i = 1, home.taken do home.entries[i].payload = payloads[i] or nil end
    return members
  end

  -- Takes up to `count` entries out of their queues, once `grant` has leased them.
  function choose_requests(want, count, grant)
    local unpaced = { [''] = true }
    for _, host in ipairs(want.unused_turns) do unpaced[host] = true end
    local turns = hosts.wake(unpaced)
    local queues, home = ready_queues(want, count)
    local chosen, served, from_hosts = nil, {}, {}
    if #queues == 1 and queues[1] == home and args.interval == 0 then -- There is nothing to weigh.
      chosen = choose_from_home(home, count, want.start_room)
    else
      chosen, served, from_hosts = choose_from_all(queues, count, want.start_room, turns, unpaced)
    end
    local from_home = read_payloads(home)
    grant(chosen)
    if home.taken > 0 then call('ZREMRANGEBYRANK', K.url_queue, 0, home.taken - 1) end
    call_with('HDEL', K.requests, from_home)
    call_with('ZREM', K.host_queues, from_hosts)
    for _, queue in ipairs(served) do
      if queue.turn then
        hosts.rest(queue.host, queue.turn)
      elseif queue ~= home then
        hosts.rank(queue.host, queue.level)
      end
    end
  end
end
