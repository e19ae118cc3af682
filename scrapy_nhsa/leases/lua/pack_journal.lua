-- pack_journal.lua: replaces entries of a journal by one compressed entry; see lib/journal.lua.
-- Its first write frees memory, so a full Redis runs it too.
-- KEYS     the journal; meta
-- ARGV     the journal's name; the position before the entries, and after them; the SHA-1 of the
--          entries, joined; the entry that replaces them
-- Result   1, or 0 if the entries are not those that the caller read
local name, first, last, digest, packed = unpack(ARGV)
local entries = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. first, last)
if redis.sha1hex(table.concat(entries)) ~= digest then return 0 end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '(' .. first, last)
redis.call('ZADD', KEYS[1], last, packed)
redis.call('HSET', KEYS[2], 'packed:' .. name, last)
return 1
