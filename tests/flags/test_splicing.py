import io
import json

from hypothesis import given, strategies as st
from ruamel.yaml import YAML

from ldai.core.documents import parse_document
from ldai.flags import splicing

TEXT = st.text("ab #:-,[{\"'\né", max_size=6)
VALUES = st.recursive(
    TEXT | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


def _text(data, style):
    if style in ("json", "indented"):
        return json.dumps(data, indent=2 if style == "indented" else None), "x.json"
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = {"block": False, "flow": True, "mixed": None}[style]
    yaml.dump(data, out := io.StringIO())
    return out.getvalue(), "x.yaml"


@given(st.lists(VALUES, max_size=3), VALUES, VALUES, st.sampled_from(["json", "indented", "block", "flow", "mixed"]))
def test_an_item_is_added_and_removed_in_every_layout(items, other, item, style):
    document = parse_document(*_text({"a": {"list": items, "z": other}, "b": other}, style))
    added = splicing.append(document, ("a", "list"), {"item": item})
    assert added.data == {"a": {"list": [*items, {"item": item}], "z": other}, "b": other}
    if items:
        assert splicing.remove(added, ("a", "list", len(items))).text == document.text
        assert splicing.remove(added, ("a", "list", 0)).data["a"]["list"] == [*items[1:], {"item": item}]
