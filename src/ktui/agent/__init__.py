"""Tools, an MCP server and skills for coding agents."""
