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
  local MOST_IN_STEP = 100 -- How many hosts Scrapy's own order is kept for.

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

  -- As `hosts.first`, for what is not taken from `queue` yet. The home host's have no text.
  local function first_of(queue)
    if not queue.front then return hosts.first(queue.host, queue.taken) end
    local member, score, _, next_score = unpack(queue.front, 2 * queue.taken + 1, 2 * queue.taken + 4)
    return member, score, member and call('HGET', K.requests, member), next_score
  end

  -- The home host's members and scores among the first `count` of url_queue. Others are sent away.
  local function home_front(count)
    local front, at = call('ZRANGE', K.url_queue, 0, count - 1, 'WITHSCORES'), 1
    while front[at] do
      if hosts.away(front[at]) then
        hosts.send_away(front[at], front[at + 1])
        table.remove(front, at)
        table.remove(front, at)
      else
        at = at + 2
      end
    end
    return front
  end

  -- Enough queues to fill `count` from, the best one last. The home host's has a `front`.
  local function ready_queues(want, count)
    local queues = {}
    local function offer(host, score, queue)
      queue.host, queue.level = host, math.floor(score)
      queue.room, queue.load = want.room[host] or want.default_room, want.load[host] or 0
      if queue.room > 0 then insert_sorted(queues, queue) end
    end
    local home = { front = home_front(count), place = 0, taken = 0 }
    local host = home.front[1] and hosts.of(home.front[1])
    if host and not call('ZSCORE', K.turns, host) then offer(host, home.front[2], home) end
    for host, room in pairs(want.room) do -- Busy hosts may stand in front.
      if room <= 0 or (want.load[host] or 0) > 0 then count = count + 1 end
    end
    local ready = call('ZRANGE', K.hosts, 0, count - 1, 'WITHSCORES')
    for i = #ready - 1, 1, -2 do
      offer(ready[i], ready[i + 1], { place = i, taken = 0 })
    end
    return queues
  end

  -- Start requests have the upper half of their priority's scores: see push.lua.
  local function is_start(score)
    return tonumber(score) % 1 >= 0.5
  end

  local function next_turn(turn, interval)
    if not turn or turn < now - LATE_MS then turn = now - math.max(0, LATE_MS - interval) end
    return turn + interval
  end

  -- Both ways to take lease up to `count` requests by `grant`, and only then take them out of their
  -- queues. `start_room` is how many start requests may be among them, or nil for any number.
  local function take_from_home(home, count, start_room, grant)
    local front, members = home.front, {}
    for i = 1, math.min(count, home.room, #front / 2) do
      if start_room and is_start(front[2 * i]) then
        if start_room <= 0 then break end
        start_room = start_room - 1
      end
      members[i] = front[2 * i - 1]
    end
    if #members == 0 then return end
    for i = #front, 2 * #members + 1, -1 do front[i] = nil end
    grant(front, call_with('HMGET', K.requests, members))
    call('ZREMRANGEBYRANK', K.url_queue, 0, #members - 1)
    call_with('HDEL', K.requests, members)
  end

  local function take_from_all(queues, count, start_room, grant, turns, unpaced)
    local chosen, payloads, served, from_home, from_hosts = {}, {}, {}, {}, {}
    while #payloads < count and #queues > 0 do
      local queue = table.remove(queues)
      if queue.taken == 0 then served[#served + 1] = queue end
      local member, score, payload, next_score, text = first_of(queue)
      local needs_start_room = member and start_room and is_start(score)
      if not member then
        queue.level = nil
      elseif not needs_start_room or start_room > 0 then
        if needs_start_room then start_room = start_room - 1 end
        chosen[#chosen + 1], chosen[#chosen + 2], payloads[#payloads + 1] = member, score, payload
        table.insert(text and from_hosts or from_home, text or member)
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
    grant(chosen, payloads)
    call_with('ZREM', K.url_queue, from_home)
    call_with('HDEL', K.requests, from_home)
    call_with('ZREM', K.host_queues, from_hosts)
    for _, queue in ipairs(served) do
      if queue.turn then
        hosts.rest(queue.host, queue.turn)
      elseif not queue.front then
        hosts.rank(queue.host, queue.level)
      end
    end
  end

  -- The queue from which Scrapy would take its one request: see `after_host` in ops.py.
  local function next_in_step(queues, after)
    local best
    for _, queue in ipairs(queues) do
      queue.key = after and (queue.host > after and '0' or '1') .. queue.host
        or tonumber((select(2, first_of(queue))) or -math.huge)
      if not best or queue.key < best.key then best = queue end
    end
    return best
  end

  function choose_requests(want, count, grant)
    local unpaced = { [''] = true }
    for _, host in ipairs(want.unused_turns) do unpaced[host] = true end
    local turns = hosts.wake(unpaced)
    local weighs_all = want.in_step and count == 1 and call('EXISTS', K.hosts) == 1
    local queues = ready_queues(want, weighs_all and MOST_IN_STEP or count)
    if weighs_all then queues = { next_in_step(queues, want.after_host) } end
    if #queues == 1 and queues[1].front and args.interval == 0 then -- There is nothing to weigh.
      return take_from_home(queues[1], count, want.start_room, grant)
    end
    take_from_all(queues, count, want.start_room, grant, turns, unpaced)
  end
end
