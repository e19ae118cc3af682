-- columns.lua: how far each column's list has been read. It extends the scripts of `leases`.
-- `pagination` holds `{column}` and `{column}_complete`. `meta` holds `columns`, `last_page`,
-- `failed_lists`, `reading` (see `Reading` in progress.py) and `resumed_links`.

-- Adds to the set `urls` the URL of each link among `records`, the entries outside their lanes.
local function add_links(urls, records)
  for _, text in ipairs(records) do
    local entry = object(text)
    local link = entry and entry.lane == 'links_queue' and object(entry.member)
    if link and type(link.url) == 'string' then urls[link.url] = true end
  end
  return urls
end

-- The URLs of the links that wait, are leased or have failed. This reads the whole queue.
local function unfinished_links()
  local urls = {}
  for _, text in ipairs(call('LRANGE', K.links_queue, 0, -1)) do
    local link = object(text)
    if link and type(link.url) == 'string' then urls[link.url] = true end
  end
  add_links(urls, call('HVALS', K.leases))
  add_links(urls, call('HVALS', K.failed))
  add_links(urls, call('ZRANGE', K.recovered, 0, -1))
  return add_links(urls, call('ZRANGE', K.delayed, 0, -1))
end

-- Queues each link of a list page that is neither crawled nor on its way, and moves the column on.
-- `page` is what `LinkCollector.collect` sends.
function extension.effects.collect(page)
  local resumed = object(call('HGET', K.meta, 'resumed_links')) or {}
  local unfinished, listed = nil, {}
  local function is_due(link)
    if listed[link.url] or resumed[link.url] then return false end
    listed[link.url] = true
    local is_new = seen.add('visited_urls', link.url)
    if link.again and seen.remove('crawled_urls', link.url) or is_new then return true end
    if seen.has('crawled_urls', link.url) then return false end
    unfinished = unfinished or unfinished_links()
    return not unfinished[link.url]
  end
  for _, link in ipairs(page.links) do
    link.fields.collected_at = timestamp
    local text = readable(link.fields)
    if is_due(link) then call('LPUSH', K.links_queue, text) end
  end
  -- A page that is read a second time must not move its column back.
  local column, done = tostring(page.column), page.column .. '_complete'
  local read = math.max(page.read, tonumber(call('HGET', K.pagination, column)) or 0)
  if page.complete then
    call('HSET', K.pagination, column, page.read, done, 1)
  elseif call('HGET', K.pagination, done) ~= '1' then
    call('HSET', K.pagination, column, read, done, 0)
  end
  local columns = object(call('HGET', K.meta, 'columns')) or {}
  columns[column] = {
    category = page.category, read = read, total = page.total,
    proof = page.proof, capped = page.capped,
  }
  call('HSET', K.meta, 'columns', cjson.encode(columns),
    'last_page', cjson.encode({ column = page.column, page = page.page }))
  call('HSET', K.state, 'current_category', page.category)
end

-- Notes why a column's list cannot be read. The note stays until the lists are read again.
function extension.effects.fail_list(list)
  local failed = object(call('HGET', K.meta, 'failed_lists')) or {}
  failed[tostring(list.column)] = { category = list.category, error = list.error }
  call('HSET', K.meta, 'failed_lists', cjson.encode(failed))
end

function extension.effects.drop(link)
  seen.remove('visited_urls', link.url)
  seen.remove('crawled_urls', link.url)
end

-- Whether another program has left a column part read.
function extension.has_work()
  local pagination = hash(K.pagination)
  for column in pairs(pagination) do
    if not column:find('_complete$') and pagination[column .. '_complete'] ~= '1' then
      return true
    end
  end
  return false
end

-- A dead worker's links are fetched while the lists are read, so the lists need not queue them.
local function begin_reading()
  call('HDEL', K.meta, 'failed_lists')
  call('HSET', K.meta, 'reading', cjson.encode({ id = tostring(now), began_at = timestamp }),
    'resumed_links', cjson.encode(add_links({}, call('ZRANGE', K.recovered, 0, -1))))
end

function extension.begin_run()
  call('HDEL', K.meta, 'columns', 'last_page')
  begin_reading()
end

-- The lists may have changed since the run was left, so it starts again.
function extension.resume_run()
  begin_reading()
  return true
end

function extension.snapshot(meta)
  return {
    pagination = hash(K.pagination), columns = object(meta.columns) or {},
    reading = object(meta.reading), failed_lists = object(meta.failed_lists),
  }
end

function extension.checkpoint(fields)
  local last = object(call('HGET', K.meta, 'last_page'))
  if last then fields.last_column_id, fields.last_page = last.column, last.page end
end
