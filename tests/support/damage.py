"""Hypothesis strategies that damage a good input a little, so that most of a reader still runs."""

import copy
import json

from hypothesis import strategies as st

_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, -0.0, 1e308, 2**63, 10**400, float("inf"), float("nan")),
    *("", " ", "0", "1e999", "50%", "nan", "a.b", "/", "²", "\0", "\ud800", "é\n😀", "x" * 300, "9" * 5000),
    *("{{", "{{#a}}", "{{/a}}", "(", "0001-01-01", "9999-12-31", "9999-12-31T23:59:59-23:00", "2027-02-30"),
    *([], {}, [[]], [{}], [None], [""], [1, "a"], {"": ""}, {"a": None}, {"a": {}}, {"a": []}, {"$ref": "#"}),
]
_MARKS = [
    *"{}[]()\"':,-?#&*!|>%@`\\/^=. \t\r\n\0\ufeff\x85\u2028é",
    *("{{", "}}", "{{{", "}}}", "{{=", "=}}", "&a ", "*a", "<<: ", "? ", "- ", ": ", "---\n", "...\n", "->", " U "),
    *("!!set ", "!!omap ", "!!pairs ", "!!binary ", "!!int ", "!!float ", "!!bool ", "!!timestamp ", "!!null "),
    *("%YAML 1.1\n---\n", "\\U", "\\ud800", "\\U0011ffff", "0x", "0o", "_", ".inf", "1e999", "2027-13-01", "null"),
]
# A small number is likelier than a large one, so places are spread by a multiplier.
_PLACES = st.integers(0, 2**16).map(lambda number: number * 7919)


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])


def _edit_data(good, edits):
    root = [json.loads(json.dumps(good))]
    for action, place, other, value in edits:
        slots = list(_slots(root))
        (holder, key), (donor, donor_key) = slots[place % len(slots)], slots[other % len(slots)]
        if action == "replace" or holder is root:
            holder[key] = copy.deepcopy(value)
        elif action == "graft":
            holder[key] = copy.deepcopy(donor[donor_key])
        elif action == "remove":
            del holder[key]
        elif isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        else:
            holder[value if isinstance(value, str) else str(donor_key)] = holder.pop(key)
    return root[0]


def damaged_data(good):
    """JSON data with up to three values replaced, copied from elsewhere, removed, repeated or renamed."""
    actions = st.sampled_from(["replace", "replace", "graft", "remove", "repeat or rename"])
    edit = st.tuples(actions, _PLACES, _PLACES, st.sampled_from(_VALUES))
    return st.lists(edit, min_size=1, max_size=3).map(lambda edits: _edit_data(good, edits))


def _edit_text(text, edits):
    for place, removed, inserted in edits:
        at = place % (len(text) + 1)
        text = text[:at] + inserted + text[at + removed :]
    return text


def damaged_text(good):
    """Text with up to four stretches cut out, or replaced by marks that mean something to a parser."""
    edit = st.tuples(_PLACES, st.sampled_from([0, 0, 0, 1, 2, 9, len(good)]), st.sampled_from(["", *_MARKS]))
    return st.lists(edit, min_size=1, max_size=4).map(lambda edits: _edit_text(good, edits))
