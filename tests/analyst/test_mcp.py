import asyncio
import json
import sys

from mcp import Client, StdioServerParameters

from streamproc.analyst.tools import TOOLS
from tests.support.services import ROOT


def test_mcp_client_lists_and_calls_tools(sample_store_env):
    async def call_server():
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "streamproc", "mcp"], env=sample_store_env, cwd=ROOT
        )
        async with Client(server) as client:
            return (
                (await client.list_tools()).tools,
                await client.call_tool("get_trace", {"trace_id": "none"}),
                await client.call_tool("get_pass_rates", {"prompt_version": "v1"}),
                await client.call_tool("get_high_variance_traces"),
            )

    tools, missing, rates, outliers = asyncio.run(call_server())

    assert [(tool.name, tool.input_schema) for tool in tools] == [(tool.name, tool.schema) for tool in TOOLS]
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert missing.is_error
    assert "no decision is stored" in missing.content[0].text
    assert [row["pass_rate"]["value"] for row in rates.structured_content["rows"]] == [0.9]
    assert json.loads(rates.content[0].text) == rates.structured_content
    assert [trace["trace_id"] for trace in outliers.structured_content["traces"]] == ["v2-59", "v2-58"]
