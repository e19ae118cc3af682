-- status.lua: all that is known of a run, at one moment. It writes nothing.
-- Result   {snapshot, state, workers, decisions, runs, items, arguments}; `workers` are the live ones
-- Refused  "type", "format"
--! include lib/snapshot
--! extension
local refusal = unusable()
if refusal then return refusal end
local workers = {}
for _, id in ipairs(call('ZRANGEBYSCORE', K.heartbeats, now, '+inf')) do
  workers[id] = object(call('HGET', K.workers, id))
end
local decisions = {}
for field, text in pairs(hash(K.meta)) do
  if field:find('^decided:') then decisions[field:sub(9)] = text end
end
return cjson.encode({
  snapshot = snapshot(), state = hash(K.state), workers = workers, decisions = decisions,
  runs = call('LRANGE', K.runs, 0, -1),
  arguments = object(call('HGET', K.meta, 'arguments')) or {},
  items = tonumber(call('HGET', K.stats, 'item_scraped_count')) or 0,
})
