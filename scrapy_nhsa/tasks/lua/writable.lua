#!lua
-- writable.lua: changes nothing. Redis refuses a script with no flags when it would refuse a write.
-- KEYS[1]  any key of the tasks, so that a cluster asks the node that holds them
-- Result   nil
