"""An MCP server with one tool that does nothing: the floor for starting one, and for a call."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("bare", log_level="WARNING")
server.add_tool(lambda: 0, name="nothing")
server.run("stdio")
