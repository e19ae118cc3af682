-- read_journal.lua: the next entries of a journal; see lib/journal.lua. It writes nothing.
-- KEYS[1]  the journal
-- ARGV[1]  how many of its items the caller has read
-- Result   entries, in order: at least one if there is any, and about 128 KiB at most
local entries, size, position = {}, 0, ARGV[1]
while size < 131072 and #entries < 500 do
  local entry = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. position, '+inf', 'LIMIT', 0, 1)[1]
  if not entry then break end
  entries[#entries + 1], size, position = entry, size + #entry, entry:match('^%d+')
end
return entries
