"""A turn with the bare `openai` package, for the contenders that bring no model client."""

import asyncio
import json

from ..workload import CHAT_PROMPT, MODEL, STAGES, describe, perform, stage_after

PARAMETERS = {
    "type": "object",
    "properties": {"item": {"type": "string"}, "limit": {"type": "integer", "default": 5}},
    "required": ["item"],
}
SCHEMAS = {
    stage.name: [
        {
            "type": "function",
            "function": {"name": name, "description": describe(name), "parameters": PARAMETERS},
        }
        for name in stage.tools
    ]
    for stage in STAGES
}


async def ask(client, messages):
    stage = stage_after(sum(message["role"] == "tool" for message in messages))
    completion = await client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "system", "content": stage.prompt}, *messages],
        tools=SCHEMAS[stage.name],
    )
    return completion.choices[0].message.model_dump(exclude_none=True)


async def answer(client, messages):
    """A turn of a conversation, which has no tools."""
    completion = await client.chat.completions.create(
        model=MODEL, messages=[{"role": "system", "content": CHAT_PROMPT}, *messages]
    )
    return completion.choices[0].message.model_dump(exclude_none=True)


async def call_tools(reply):
    return await asyncio.gather(*map(call_tool, reply["tool_calls"]))


async def call_tool(call):
    arguments = json.loads(call["function"]["arguments"])
    result = perform(call["function"]["name"], arguments["item"])
    return {"role": "tool", "tool_call_id": call["id"], "content": result}
