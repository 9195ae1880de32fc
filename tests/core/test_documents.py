import json
import random

from ldai.core.documents import parse_document


def value(rng, depth=0):
    if depth > 3 or (depth and rng.random() < 0.3):
        return rng.choice([1, None, "a, b: {c}", 'say "]"', [], {}])
    items = [value(rng, depth + 1) for _ in range(rng.randint(1, 4))]
    return items if rng.random() < 0.5 else {f"key {number}": item for number, item in enumerate(items)}


def places(data, at=()):
    yield from (at, (*at, "absent"), (*at, 9, "deeper"))
    for step, item in data.items() if isinstance(data, dict) else enumerate(data if isinstance(data, list) else ()):
        yield from places(item, (*at, step))


def test_json_has_the_lines_that_it_has_when_read_as_yaml():
    rng = random.Random(0)
    for _ in range(40):
        text = json.dumps(data := value(rng), indent=rng.choice([None, 1, 4]))
        as_json, as_yaml = parse_document(text, "a.json"), parse_document(text, "a.yaml")
        assert [as_json.line(at) for at in places(data)] == [as_yaml.line(at) for at in places(data)]


def test_a_merged_value_is_placed_where_it_is_written():
    document = parse_document("base: &base\n  a: 1\n  b: 2\nuse:\n  <<: *base\n  b: 3\n", "a.yaml")
    assert (document.data["use"], document.line(("use", "a")), document.line(("use", "b"))) == ({"a": 1, "b": 3}, 2, 6)
