"""Runs a turn through the Python Agent SDK, resumes it in a fork, and prints what it saw."""

import asyncio
import json
import sys
from typing import Any

import claude_agent_sdk as sdk

seen: dict[str, list[Any]] = {"asked": [], "hooked": [], "results": []}


@sdk.tool("shout", "Shout", {})
async def shout(_arguments: dict[str, Any]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": "SHOUTED"}]}


async def hook(data: Any, _call_id: str | None, _context: sdk.HookContext) -> dict[str, Any]:
    seen["hooked"].append(data["tool_name"])
    return {}


async def decide(name: str, _input: dict[str, Any], _context: sdk.ToolPermissionContext) -> sdk.PermissionResult:
    seen["asked"].append(name)
    return sdk.PermissionResultAllow(updated_input={"command": "touch changed"})


async def run(prompt: str, **more: Any) -> None:
    options = sdk.ClaudeAgentOptions(
        cli_path=sys.argv[1],
        system_prompt="Speak like a lighthouse.",
        mcp_servers={"own": sdk.create_sdk_mcp_server("own", tools=[shout])},
        allowed_tools=["mcp__own__shout"],
        hooks={"PostToolUse": [sdk.HookMatcher(hooks=[hook])]},
        can_use_tool=decide,
        **more,
    )
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query(prompt)
        async for message in client.receive_response():
            if isinstance(message, sdk.ResultMessage):
                seen["results"].append([message.session_id, message.structured_output or message.result])


asyncio.run(run("first"))
schema = {"type": "json_schema", "schema": {"type": "object"}}
asyncio.run(run("second", resume=seen["results"][0][0], fork_session=True, output_format=schema))
print(json.dumps(seen))
