-- journal.lua: a run's items, kept until the feeds and pipelines that hold them have closed.
-- There are two journals: "pipeline", for the pipelines that hold items, and "feed", for the items
-- that have passed all pipelines. A journal is kept if `meta` has its length, as `journal:<name>`.
-- An entry is "<end>:t<items, one a line>", or "<end>:z<the same, compressed>". Its score is
-- <end>, the number of items up to and including its own.
-- `outputs` has these fields:
--   output:<name>     who writes a feed or the pipelines: see output.lua
--   size:<file>       how large a feed's file was before this run added to it
--   cursors           for each pipeline, how many items it has stored for good
--   failed:<number>   an item for which a pipeline raised
--   given:<digest>    the digests of the items that a page gave before it failed
--   given             how many pages have such a field
--   replaced:<digest> how many such items a later try of their page has replaced
--   heirs:<digest>    in "pipeline": the digests of the items that replaced it
--   made:<digest>     for those and the given items of "pipeline": the digest of what the
--                     pipelines have made of it in "feed", or ""
--   retried           set once an operator has queued failed pages again
--   late:<journal>    set if the run had crawled pages before it kept that journal
-- Defines  journal
--! include lib/seen
local journal = { NAMES = { 'feed', 'pipeline' } }

-- `items` is an `Items` of ops.py, or nil.
function journal.add(items)
  local name, count, text = unpack(items or {})
  if not name or call('HEXISTS', K.meta, 'journal:' .. name) == 0 then return end
  local length = call('HINCRBY', K.meta, 'journal:' .. name, count)
  call('ZADD', K[name .. '_journal'], length, length .. ':t' .. text)
end

-- Whether any page has given items in a try that failed.
function journal.has_given()
  return (tonumber(call('HGET', K.outputs, 'given')) or 0) > 0
end

local function digest_of(line)
  return redis.sha1hex(line):sub(1, 16)
end

-- Adds the items of the leased `entry`, but for those that it gave in a try that failed. The rest
-- of that try's are replaced, unless this one may have left some out.
function journal.add_page(items, entry, has_failed)
  local field = 'given:' .. redis.sha1hex(entry.member)
  local given = call('HGET', K.outputs, field)
  if not (given or has_failed) then return journal.add(items) end
  local counts, new, heirs, digests = {}, {}, {}, {}
  for digest in (given or ''):gmatch('%S+') do counts[digest] = (counts[digest] or 0) + 1 end
  for line in items[3]:gmatch('[^\n]+') do
    local digest = digest_of(line)
    counts[digest], digests[#digests + 1] = (counts[digest] or 0) - 1, digest
    if counts[digest] < 0 then new[#new + 1], heirs[#heirs + 1] = line, digest end
    if items[1] == 'pipeline' then call('HSETNX', K.outputs, 'made:' .. digest, '') end
  end
  for digest, count in pairs(counts) do
    if count > 0 and items[4] then
      call('HINCRBY', K.outputs, 'replaced:' .. digest, count)
      if items[1] == 'pipeline' then
        call('HSET', K.outputs, 'heirs:' .. digest, table.concat(heirs, ' '))
      end
    elseif count > 0 then
      digests[#digests + 1] = string.rep(digest .. ' ', count)
    end
  end
  if #new > 0 then journal.add({ items[1], #new, table.concat(new, '\n') }) end
  local change = has_failed and call('HSET', K.outputs, field, table.concat(digests, ' '))
    or 0 - call('HDEL', K.outputs, field)
  call('HINCRBY', K.outputs, 'given', change)
end

-- The items of the journal `name` that a retry may yet replace, and those that it has, counted
-- by digest. In "feed", an item stays unless all that replace it have passed the pipelines.
function journal.retried_items(name)
  local outputs, doubtful, replaced = hash(K.outputs), {}, {}
  local function add(counts, digest, count)
    digest = name == 'feed' and outputs['made:' .. digest] or digest
    if digest ~= '' then counts[digest] = (counts[digest] or 0) + count end
  end
  for field, text in pairs(outputs) do
    local kind, digest = field:match('(.-):(.*)')
    if kind == 'given' then
      for each in text:gmatch('%S+') do add(doubtful, each, 1) end
    elseif kind == 'replaced' then
      local counts = replaced
      for heir in (name == 'feed' and outputs['heirs:' .. digest] or ''):gmatch('%S+') do
        if outputs['made:' .. heir] == '' then counts = doubtful end
      end
      add(counts, digest, tonumber(text))
    end
  end
  return doubtful, replaced
end

function journal.has_items()
  return call('EXISTS', K.feed_journal, K.pipeline_journal) > 0
end

-- Begins to keep the journals `names`, as a worker joins.
function journal.keep(names, how)
  for _, name in ipairs(names) do
    if call('HSETNX', K.meta, 'journal:' .. name, 0) == 1 and how == 'resumed'
      and seen.count('crawled_urls') > 0 then
      call('HSET', K.outputs, 'late:' .. name, 1)
    end
  end
end

-- The items for which a pipeline raised.
function journal.failed()
  local items = {}
  for field, text in pairs(hash(K.outputs)) do
    if field:find('^failed:') then items[#items + 1] = text end
  end
  return items
end

function journal.clear()
  call('UNLINK', K.feed_journal, K.pipeline_journal, K.outputs)
  for _, name in ipairs(journal.NAMES) do
    call('HDEL', K.meta, 'journal:' .. name, 'packed:' .. name)
  end
end

-- Empties the journals, which are still kept. So are the sizes of the feeds' files.
function journal.start_over()
  call('UNLINK', K.feed_journal, K.pipeline_journal)
  for _, name in ipairs(journal.NAMES) do
    call('HDEL', K.meta, 'packed:' .. name)
    if call('HEXISTS', K.meta, 'journal:' .. name) == 1 then
      call('HSET', K.meta, 'journal:' .. name, 0)
    end
  end
  for _, field in ipairs(call('HKEYS', K.outputs)) do
    if not field:find('^size:') then call('HDEL', K.outputs, field) end
  end
end

-- Whether a live worker has yet to close a feed or the pipelines.
function journal.is_being_read()
  for field, text in pairs(hash(K.outputs)) do
    local owner = field:find('^output:') and cjson.decode(text).owner
    if owner and call('ZSCORE', K.heartbeats, owner) then return true end
  end
  return false
end

-- `op` is a `SaveProgress` of ops.py.
function journal.save_progress(op)
  local owner = (object(call('HGET', K.outputs, 'output:pipelines')) or {}).owner
  if op.worker ~= args.worker or owner ~= args.worker then return end
  call('HSET', K.outputs, 'cursors', cjson.encode(op.cursors))
  journal.add(op.items)
  local next_line = (op.items and op.items[3] or ''):gmatch('[^\n]+')
  for _, source in ipairs(op.sources) do
    local field, line = 'made:' .. source, next_line()
    if call('HEXISTS', K.outputs, field) == 1 then call('HSET', K.outputs, field, digest_of(line)) end
  end
  for number, text in pairs(op.failed) do call('HSET', K.outputs, 'failed:' .. number, text) end
  call('ZREMRANGEBYSCORE', K.pipeline_journal, '-inf', op.needed_from)
end
