-- hosts.lua: a queue for each host, so that no host's requests wait behind another's.
-- url_queue is the queue of one host, the home host, and the inbox for what is added by hand.
--   host_queues  the requests of all other hosts. Every score is 0, so members stand in the order
--                of their text: the host, the score, the URL, the payload, an id, the URL's length
--   hosts        those of them that are ready, scored by the whole part of their first request's
--                score, plus a fraction that sends a host to the back once it is served
--   turns        hosts that are not ready, scored by their next turn under the rate limit
-- Defines  next_id, hosts: of, away, add, first, rank, rest, wake, send_away, sort_some,
--          record_size
--! include lib/base

-- A new number; or the last of `count` new ones.
local function next_id(count)
  return call('HINCRBY', K.meta, 'serial', count or '1')
end

local hosts = {}
do
  local WORD, SIGN, WOKEN_A_CALL, SORTED_A_CALL, SORTED_A_MS = 2 ^ 32, 2 ^ 31, 500, 500, 50

  -- A score as 16 characters that sort as the scores do.
  local function score_text(score)
    local high, low = struct.unpack('>I4I4', struct.pack('>d', score))
    if high < SIGN then return string.format('%08x%08x', high + SIGN, low) end
    return string.format('%08x%08x', WORD - 1 - high, WORD - 1 - low)
  end

  local function score_in(text, host)
    local high = tonumber(text:sub(#host + 2, #host + 9), 16) or SIGN
    local low = tonumber(text:sub(#host + 10, #host + 17), 16) or 0
    if high < SIGN then high, low = WORD - 1 - high, WORD - 1 - low else high = high - SIGN end
    return (struct.unpack('>d', struct.pack('>I4I4', high, low)))
  end

  local function front(host, count, skipped)
    return call('ZRANGEBYLEX', K.host_queues, '[' .. host .. ' ', '(' .. host .. '!',
      'LIMIT', skipped or 0, count)
  end

  function hosts.of(member)
    return member:match('^%a+://([^/?# ]*)') or ''
  end

  -- Whether the requests of `host` wait in url_queue. While that has no host, the first to ask
  -- that has no queue elsewhere gets it. In keys of format 1 every host does.
  local format, home
  local function is_home(host)
    if not format then
      format, home = unpack(call('HMGET', K.meta, 'format', 'home_host'))
      format = tonumber(format) or 1
    end
    if format < 2 then return true end
    if not home and #front(host, 1) == 0 then
      home = host
      call('HSET', K.meta, 'home_host', host)
    end
    return host == home
  end

  -- The host of `member`, or nil if that is at home. Matching is slow, and most URLs begin alike.
  local home_start, find = nil, string.find
  function hosts.away(member)
    if home_start and find(member, home_start, 1, true) == 1 then return nil end
    local host = hosts.of(member)
    if not is_home(host) then return host end
    home_start = member:match('^%a+://[^/?# ]*/')
  end

  -- Puts `host` behind the ready hosts of its priority. `score` is its first request's, if any.
  function hosts.rank(host, score)
    if not score then return call('ZREM', K.hosts, host) end
    call('ZADD', K.hosts, math.floor(score) + next_id() % WORD / WORD, host)
  end

  function hosts.add(host, member, payload, score)
    score = tonumber(score)
    call('ZADD', K.host_queues, 0, host .. ' ' .. score_text(score) .. member .. ' '
      .. (payload or '') .. string.format('%08x%08x', next_id() % WORD, #member))
    local rank = tonumber(call('ZSCORE', K.hosts, host))
    if rank and score < math.floor(rank) or not rank and not call('ZSCORE', K.turns, host) then
      hosts.rank(host, score)
    end
  end

  -- The first request of `host` after `skipped` others: its member, score and payload, the score of
  -- the next, and its text in host_queues. Or nothing.
  function hosts.first(host, skipped)
    local text, second = unpack(front(host, 2, skipped))
    if not text then return end
    local from = #host + 18
    local gap = from + (tonumber(text:sub(-8), 16) or #text)
    local payload = text:sub(gap + 1, -17)
    return text:sub(from, gap - 1), string.format('%.17g', score_in(text, host)),
      payload ~= '' and payload, second and score_in(second, host), text
  end

  function hosts.rest(host, turn)
    call('ZREM', K.hosts, host)
    call('ZADD', K.turns, turn, host)
  end

  local function make_ready(host)
    call('ZREM', K.turns, host)
    local text = front(host, 1)[1]
    if text then hosts.rank(host, score_in(text, host)) end
  end

  -- Makes hosts ready: those whose turn has come, and the keys of `early`. Returns the turns.
  function hosts.wake(early)
    local turns = {}
    if call('EXISTS', K.turns, K.host_queues) == 0 then return turns end
    local due = call('ZRANGEBYSCORE', K.turns, '-inf', now, 'WITHSCORES', 'LIMIT', 0, WOKEN_A_CALL)
    for i = 1, #due, 2 do
      turns[due[i]] = tonumber(due[i + 1])
      make_ready(due[i])
    end
    for host in pairs(early) do
      if call('ZSCORE', K.turns, host) then make_ready(host) end
    end
    if call('EXISTS', K.hosts) == 0 then -- Had it been deleted, the run would never end.
      local first = call('ZRANGE', K.host_queues, 0, 0)[1]
      local host = first and first:match('^[^ ]*')
      if host and not call('ZSCORE', K.turns, host) then make_ready(host) end
    end
    return turns
  end

  -- Moves a member of url_queue to its host's queue, unless it is at home.
  function hosts.send_away(member, score)
    local host = hosts.away(member)
    if not host then return end
    hosts.add(host, member, call('HGET', K.requests, member), score)
    call('ZREM', K.url_queue, member)
    call('HDEL', K.requests, member)
  end

  -- If url_queue is not as `record_size` left it, goes through it, a batch a call, and sends other
  -- hosts' requests away. Returns true until it is through. A long queue is gone through less often.
  function hosts.sort_some()
    local recorded, unsorted, cursor, due =
      unpack(call('HMGET', K.meta, 'queue_size', 'unsorted', 'sorting', 'sort_due'))
    local size = call('ZCARD', K.url_queue)
    if size ~= (tonumber(recorded) or 0) and not unsorted then
      unsorted = call('HSET', K.meta, 'unsorted', 1)
    end
    if not cursor then
      if not unsorted or now < (tonumber(due) or 0) then return false end
      call('HDEL', K.meta, 'unsorted')
    end
    local next_cursor, found = unpack(call('ZSCAN', K.url_queue, cursor or 0, 'COUNT', SORTED_A_CALL))
    for i = 1, #found, 2 do hosts.send_away(found[i], found[i + 1]) end
    if next_cursor ~= '0' then
      call('HSET', K.meta, 'sorting', next_cursor)
      return true
    end
    call('HDEL', K.meta, 'sorting')
    call('HSET', K.meta, 'sort_due', now + math.floor(size / SORTED_A_MS))
    return false
  end

  function hosts.record_size()
    local size = call('ZCARD', K.url_queue)
    call('HSET', K.meta, 'queue_size', size)
    if size == 0 then call('HDEL', K.meta, 'home_host') end
  end
end
