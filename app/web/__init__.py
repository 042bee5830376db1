"""A workflow for remote callers: HTTP, MCP and two pages, all over one `Service`."""
