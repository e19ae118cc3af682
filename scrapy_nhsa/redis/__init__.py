"""Redis itself: connections, Lua scripts, and the private server."""
