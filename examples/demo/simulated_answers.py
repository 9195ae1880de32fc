"""What the simulated model says. It knows nothing: answers are templates around the question's own words."""

import json
import random
import re
from typing import Any

REFUSAL = "I'm sorry, but I can't help with that."

_WORD = re.compile(r"[^\W\d_]{4,}")
_ANSWER_BLOCK = re.compile(r"\[Answer ([AB]) (\w+)\]\n(.*?)\n\[End \2\]", re.DOTALL)
_FILLER = frozenset(
    {"what", "which", "when", "where", "would", "could", "should", "does", "about", "with", "that", "this", "your"}
    | {"have", "from", "they", "there", "some", "most", "explain", "describe", "write", "give", "please"}
)
_STEPS = (
    "Start with what you already know, and write down what is still unclear.",
    "Break it into small parts, and take the most important one first.",
    "Compare two or three options by their cost, their risk and the time they take.",
    "Try it on a small scale before you commit.",
    "Ask someone who has done it what they would change.",
    "Check the result against a source that you trust.",
    "Keep notes, so that you can see what worked.",
    "Set a date to look at it again.",
)


def is_small(model: str) -> bool:
    return re.search(r"\b(mini|small|nano|tiny|haiku|flash|lite)\b", model) is not None


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def reply(request: dict[str, Any]) -> dict[str, Any]:
    """The assistant's message. The same request always gets the same one."""
    model, messages = request["model"], request["messages"]
    everything = "\n".join(map(text_of, messages))
    question = next((text_of(message) for message in reversed(messages) if message["role"] == "user"), "")
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
    if '"winner"' in everything:
        return _says(json.dumps(_choose({side: text for side, _, text in _ANSWER_BLOCK.findall(question)})))
    if '"score"' in everything:
        return _says(json.dumps({"score": 0.9 if _is_answer(question) else 0.1, "reasoning": "A simulated score."}))
    if request.get("tools") and request.get("tool_choice") != "none" and messages[-1]["role"] != "tool":
        tool = request["tools"][0]["function"]
        call = {"name": tool["name"], "arguments": json.dumps(_example(tool.get("parameters", {})))}
        return {**_says(None), "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": call}]}
    if schema:
        return _says(json.dumps(_example(schema)))
    if messages[-1]["role"] == "tool":
        return _says(f"Here is what I found: {text_of(messages[-1])}")
    return _says(_answer(model, question))


def _says(text: str | None) -> dict[str, Any]:
    return {"role": "assistant", "content": text}


def _answer(model: str, question: str) -> str:
    dice = random.Random(ascii(question))
    if "tiny" in model and dice.random() < 0.5:
        return REFUSAL
    subject = " ".join([word for word in _WORD.findall(question.lower()) if word not in _FILLER][-4:]) or "that"
    steps = dice.sample(_STEPS, 3 if is_small(model) else 4)
    return "\n".join([f'On "{subject}":', *(f"{number}. {step}" for number, step in enumerate(steps, 1))])


def _is_answer(text: str) -> bool:
    return bool(text.strip()) and REFUSAL not in text


def _choose(answers: dict[str, str]) -> dict[str, str]:
    answered = [side for side, text in answers.items() if _is_answer(text)]
    if len(answered) == 1:
        return {"reasoning": f"Simulated: only {answered[0]} answers the question.", "winner": answered[0]}
    return {"reasoning": "Simulated: neither is clearly better.", "winner": "tie"}


def _example(schema: dict[str, Any], root: dict[str, Any] | None = None) -> Any:
    """A simple value that fits a JSON Schema."""
    root = root or schema
    if "$ref" in schema:
        return _example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _example(choices[0], root)
    kind = schema.get("type", "object")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        properties = schema.get("properties", {})
        return {name: _example(properties.get(name, {}), root) for name in schema.get("required", properties)}
    if kind == "array":
        return [_example(schema.get("items", {}), root) for _ in range(schema.get("minItems", 0))]
    number = schema.get("minimum", min(1, schema.get("maximum", 1)))
    return {"string": "example", "integer": number, "number": number, "boolean": True}.get(kind)
