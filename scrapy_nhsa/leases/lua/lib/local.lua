-- local.lua: the leases of local requests, which exist only in their workers' memory.
-- Such a lease is an entry of the lane "local" (see queue.lua), with these further fields:
--   parent   the id of the lease that caused it, which its worker keeps open meanwhile
--   marks    its member of visited_urls, and those of the failed requests that it caused
-- Only doing the parent again can make the request again, and the filter must then let it pass. So
-- a failure moves up to the stored request at the top, and its `marks` with it. They are taken
-- out of visited_urls when an entry is given back.
-- Defines  unmark, fail_parent
--! include lib/seen

local function unmark(entry)
  if not entry.marks then return end
  for _, mark in ipairs(entry.marks) do seen.remove('visited_urls', mark) end
  seen.forget()
  entry.marks = nil
end

-- Moves the failure of a local request to its parent's lease. False if it has none.
local function fail_parent(entry, problem)
  local parent = entry.parent and entry_in(call('HGET', K.leases, entry.parent))
  if not parent then return false end
  for _, mark in ipairs(entry.marks or {}) do
    parent.marks = parent.marks or {}
    table.insert(parent.marks, mark)
  end
  if problem.fault and not parent.broken then
    parent.broken = problem.type == 'child_error' and problem.message
      or 'its request for ' .. problem.url .. ' failed: ' .. problem.message
  end
  call('HSET', K.leases, entry.parent, cjson.encode(parent))
  return true
end
