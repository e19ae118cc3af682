-- size_before.lua: how large a feed's file was when this run first wrote to it.
-- args     file    a name for it
--          size    its size now. A file that has shrunk is another one
-- Result   {size, is_first}
-- Refused  "type", "format"
--! include lib/base
local refusal = unusable() or begin_writing()
if refusal then return refusal end
local before = tonumber(call('HGET', K.outputs, 'size:' .. args.file))
local size = math.min(before or args.size, args.size)
call('HSET', K.outputs, 'size:' .. args.file, size)
note_keys()
return cjson.encode({ size = size, is_first = before == nil })
