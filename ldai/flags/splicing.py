"""Adds and removes values in JSON or YAML text, and leaves every other character as it is."""

import contextlib
import importlib
import io
import json
import re
from collections.abc import Iterator

from ldai.core.documents import Document, is_json_name, parse_document
from ldai.core.errors import InputError
from ldai.core.outline import Span, outline
from ldai.core.validation import Location
from ldai.core.values import Json
from ldai.flags.mistakes import value_at
from ldai.flags.short_form import plain

_LINE = re.compile(r"( *)(.*)\n?")
_EMPTY_KEY = re.compile(r"[^#\n]*:[ \t]*\r?\n?")


def append(document: Document, at: Location, item: Json) -> Document:
    """Add an item to the list at `at`. What is missing on the way there is made."""
    try:
        count = len(value_at(plain(document.data), at) or ())
    except LookupError, TypeError:
        count = 0
    return put(document, (*at, count), item)


def put(document: Document, at: Location, value: Json) -> Document:
    """Add a value at a location that has none. What is missing on the way there is made."""
    wanted = plain(document.data)
    while True:
        *at, step = at
        with contextlib.suppress(LookupError, TypeError):
            parent = value_at(wanted, at)
            break
        value = [value] if isinstance(step, int) else {step: value}
    addition: Json = [value] if isinstance(step, int) else {step: value}
    if parent is None:
        value_at(wanted, at[:-1])[at[-1]] = addition
    elif type(parent) is not type(addition):
        raise document.error(at, f"must be a {'list' if isinstance(step, int) else 'mapping'}")
    elif isinstance(parent, list):
        parent.append(value)
    else:
        parent.update(addition)
    return _verified(document, _insertions(document, at, addition), wanted, at)


def remove(document: Document, at: Location) -> Document:
    """Take out the value at a location, with its key. A block that loses its last value becomes null."""
    wanted = plain(document.data)
    del value_at(wanted, at[:-1])[at[-1]]
    return _verified(document, _removals(document, at), wanted, at)


def _verified(document: Document, attempts: Iterator[str], wanted: Json, at: Location) -> Document:
    """The first attempt that reads as wanted. So an odd layout can refuse an edit, but never corrupt the file."""
    with contextlib.suppress(KeyError):
        for text in attempts:
            with contextlib.suppress(InputError):
                edited = parse_document(text, document.name)
                if _without_empty(plain(edited.data), at) == _without_empty(wanted, at):
                    return edited
    raise document.error(
        at, "cannot be edited in place, as it is shared by an alias or laid out unusually; edit it by hand"
    )


def _without_empty(data: Json, at: Location) -> Json:
    with contextlib.suppress(LookupError, TypeError):
        if not value_at(data, at[:-1]):
            value_at(data, at[:-2])[at[-2]] = None
    return data


def _insertions(document: Document, at: Location, addition: Json) -> Iterator[str]:
    text, is_json = document.text, is_json_name(document.name)
    newline = "\r\n" if "\r\n" in text else "\n"
    *above, span = outline(text, is_json, at)
    last = next(reversed(span.children.values()), None)

    def spliced(start: int, end: int, new: str) -> str:
        return text[:start] + new.replace("\n", newline) + text[end:]

    def lines(index: int, column: int) -> str:
        block = "".join(" " * column + line if line.strip() else line for line in _block(addition))
        return spliced(index, index, block if text[index - 1] == "\n" else "\n" + block)

    if last and span.is_block:
        lead = _lead(text, span, last)
        yield lines(_block_end(text, lead), _column(text, lead))
        # A line after a block scalar can change that scalar's last newline.
        yield lines(lead - _column(text, lead), _column(text, lead))
    elif last:
        indent = text[last.lead - _column(text, last.lead) : last.lead]
        if indent.strip():
            yield spliced(last.end, last.end, ", " + _flow(addition, is_json)[1:-1])
        else:
            is_spread = span.is_mapping or "\n" in text[last.lead : last.end]
            unit = indent.removeprefix(_indent(text, span.start)) if is_spread else ""
            yield spliced(last.end, last.end, ",\n" + indent + _laid_out(addition, is_json, indent, unit))
    else:
        if span.start == span.end and above[-1].is_block:
            yield lines(_block_end(text, span.lead), _column(text, span.lead) + 2)
        elif above and above[-1].is_block and text[span.start] in "[{":
            # The brackets give way to a block, which later entries can join line by line.
            start = len(text[: span.start].rstrip(" "))
            with contextlib.suppress(InputError):
                yield from _insertions(parse_document(text[:start] + text[span.end :], document.name), at, addition)
        yield spliced(span.start, span.end, _flow(addition, is_json))


def _removals(document: Document, at: Location) -> Iterator[str]:
    text = document.text
    *_, parent, span = outline(text, is_json_name(document.name), at)
    if parent.is_block:
        lead = _lead(text, parent, span)
        start, end = lead - _column(text, lead), _block_end(text, lead)
        if span.start == span.end:
            # An empty key goes alone, and only if no comment shares its line.
            line = next(_LINE.finditer(text, start))
            yield from [text[:start] + text[line.end() :]] if _EMPTY_KEY.fullmatch(line[0]) else []
        else:
            yield text[:start] + text[end:]
        return
    siblings = list(parent.children.values())
    index = next(index for index, sibling in enumerate(siblings) if sibling is span)
    if len(siblings) == 1:
        start, end = parent.start + 1, parent.end - 1
    else:
        start, end = (siblings[index - 1].end, span.end) if index else (span.lead, siblings[1].lead)
    if "#" in text[start : span.lead] + text[span.end : end]:
        # The comments between the items stay: only the item and its comma go.
        yield text[: span.lead] + re.sub(r"\A\s*,", "", text[span.end :])
    yield text[:start] + text[end:]


def _column(text: str, index: int) -> int:
    return index - text.rfind("\n", 0, index) - 1


def _indent(text: str, index: int) -> str:
    before = text[index - _column(text, index) : index]
    return before.removesuffix(before.lstrip())


def _lead(text: str, parent: Span, child: Span) -> int:
    """Where a child of a block starts: at its key, or at its dash."""
    return child.lead if parent.is_mapping else text.rfind("-", 0, child.start)


def _block_end(text: str, lead: int) -> int:
    """The end of the last line that belongs to the key or dash at `lead`."""
    column, lines = _column(text, lead), _LINE.finditer(text, lead)
    end = next(lines).end()
    for line in lines:
        depth, rest = len(line[1]), line[2].strip()
        is_level_list = text[lead] != "-" and rest.split(" ")[0] == "-"
        if rest and (depth > column or (depth == column and (is_level_list or rest[0] in "]}"))):
            end = line.end()
        elif rest and not rest.startswith("#"):
            break
    return end


def _block(addition: Json) -> list[str]:
    return re.findall(r".*\n", _dump(addition, None))


def _flow(addition: Json, is_json: bool) -> str:
    return json.dumps(addition, ensure_ascii=False) if is_json else _dump(addition, True).strip()


def _laid_out(addition: Json, is_json: bool, indent: str, unit: str) -> str:
    """The addition without its brackets, over several lines if there is a `unit` to indent them by."""
    if not (is_json and unit):
        return _flow(addition, is_json)[1:-1]
    lines = json.dumps(addition, ensure_ascii=False, indent=unit).split("\n")[1:-1]
    return f"\n{indent}".join(line.removeprefix(unit) for line in lines)


def _dump(value: Json, flow: bool | None) -> str:
    yaml = importlib.import_module("ruamel.yaml").YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output, yaml.width = flow, False, 2**30
    # A list under a key is indented; a list that is the whole addition starts at the margin.
    if isinstance(value, dict):
        yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, out := io.StringIO())
    return out.getvalue()
