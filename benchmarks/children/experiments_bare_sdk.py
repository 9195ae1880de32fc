"""The floor of a replay: so many calls of the OpenAI SDK, eight at a time, with nothing read, kept or compared."""

import sys
from concurrent.futures import ThreadPoolExecutor

from openai import OpenAI

client = OpenAI(base_url=sys.argv[1])
tool = {"name": "lookup", "description": "Find an order.", "parameters": {"type": "object", "required": ["id"]}}


def call(number: int) -> object:
    messages = [
        {"role": "system", "content": "Treat each parcel with haste."},
        {"role": "user", "content": f"{number}?"},
    ]
    return client.chat.completions.create(
        model="gpt-4o-mini", messages=messages, temperature=0.7, tools=[{"type": "function", "function": tool}]
    )


with ThreadPoolExecutor(8) as pool:
    list(pool.map(call, range(int(sys.argv[2]))))
