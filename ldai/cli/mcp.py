"""`ldai mcp-serve`."""

import contextlib
import sys
from typing import Annotated

from ldai.cli.options import Database
from ldai.cli.signatures import Option
from ldai.core.extras import load_extra


def mcp_serve(
    db: Database = None,
    allow_spend: Annotated[bool, Option("--allow-spend", help="Let tools run judges and replays.")] = False,
    max_cost: Annotated[
        float | None, Option(metavar="USD", min=0, help="What one tool call may spend. Default: 1.")
    ] = None,
    handler: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Your own handler, in place of the providers.")
    ] = None,
    flags: Annotated[str | None, Option(metavar="FILE", help="Where named configs and judges are.")] = None,
) -> None:
    """Serve traces, inspect, report, diff, pairs, gate, diagnose and verify to an MCP client, over stdio.

    No tool calls a model unless you pass --allow-spend.
    """
    build_server = load_extra("ldai.mcp.server", "mcp").build_server
    # Standard output carries the protocol, and a handler's module may print as it loads.
    with contextlib.redirect_stdout(sys.stderr):
        server = build_server(db, allow_spend=allow_spend, max_cost=max_cost, handler=handler, flags=flags)
    server.run("stdio")
