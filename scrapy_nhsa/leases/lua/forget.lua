-- forget.lua: takes URLs out of the two sets, and has the workers drop what they remember.
-- args     urls     or, if absent, every member of visited_urls
-- Result   {count}   how many members were removed
-- Refused  "type", "format"
--! include lib/seen
local refusal = unusable() or begin_writing()
if refusal then return refusal end
local count = 0
if args.urls then
  for _, url in ipairs(args.urls) do
    if seen.remove('visited_urls', url) then count = count + 1 end
    if seen.remove('crawled_urls', url) then count = count + 1 end
  end
else
  count = seen.count('visited_urls')
  seen.clear('visited_urls')
end
if count > 0 then seen.forget() end
return cjson.encode({ count = count })
