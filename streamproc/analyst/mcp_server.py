"""The tools over the Model Context Protocol, on standard input and output."""

import asyncio
from importlib.metadata import version

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from streamproc.analyst.tool import to_json
from streamproc.analyst.tools import INSTRUCTIONS, TOOLS, call_tool
from streamproc.common.errors import StreamprocError
from streamproc.store import Store

_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


async def serve_tools(store: Store) -> None:
    """Serve until the client closes standard input."""

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name, description=tool.description, input_schema=tool.schema, annotations=_READ_ONLY
                )
                for tool in TOOLS
            ]
        )

    async def handle_call(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await asyncio.to_thread(call_tool, store, request.name, request.arguments or {})
        except StreamprocError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=to_json(result))], structured_content=result)

    server = Server(
        "streamproc",
        version=version("streamproc"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=handle_call,
    )
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())
