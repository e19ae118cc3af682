"""The web service and the MCP server. Both need extras, so this module imports nothing."""
