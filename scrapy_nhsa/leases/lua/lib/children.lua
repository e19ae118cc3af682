-- children.lua: the unfiltered requests that each unfinished page has queued, so that a later try
-- of the page can leave them out: see `send_unfiltered` in engine/held/held.py.
-- The page's entry gets a number, `children`, which is their score in the key of that name. A member
-- is a serial number, and the digests from one group of pushes.
-- Defines  children: add, of, forget
--! include lib/hosts
local children = {}

function children.add(entry, digests)
  entry.children = entry.children or entry.id
  call('ZADD', K.children, entry.children, next_id() .. ' ' .. table.concat(digests, ' '))
end

-- The digests, as one text.
function children.of(entry)
  local members = call('ZRANGEBYSCORE', K.children, entry.children, entry.children)
  for i, member in ipairs(members) do members[i] = member:match(' .*') end
  return table.concat(members)
end

-- For an entry that will not be tried again. It may be nil.
function children.forget(entry)
  if not (entry and entry.children) then return end
  call('ZREMRANGEBYSCORE', K.children, entry.children, entry.children)
end
