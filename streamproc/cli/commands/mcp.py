"""`streamproc mcp`"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "An MCP client starts this process and communicates over standard input and output. It reads STREAMPROC_STORE."
    )


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from streamproc.analyst.mcp_server import serve_tools
    from streamproc.settings import load_settings
    from streamproc.store import open_store

    with open_store(load_settings().store) as store:
        asyncio.run(serve_tools(store))
    return 0
