-- mark.lua: good -> score 100; bad -> one less, and gone at 0; remove -> gone.
-- ARGV    "good" | "bad" | "remove", proxy, in pairs
-- Result  how many of them were in the pool. An absent proxy stays absent.
--! include common
local actions, found = {good = raise, bad = lower, remove = remove}, 0
for i = 1, #ARGV, 2 do
  if redis.call('ZSCORE', pool, ARGV[i + 1]) then
    found = found + 1
    actions[ARGV[i]](ARGV[i + 1])
  end
end
return found
