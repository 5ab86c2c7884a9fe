import json
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ktui as api
from ktui.agent import answers


def resize(
    name: Annotated[str, "Of the tile."],
    rows: int = 8,
    order: Literal["row", "column"] = "row",
    pad: Annotated[int | None, "In words."] = None,
):
    """Resize a
    tile."""
    return [name, rows, order, pad]


def registry():
    tools = api.ToolRegistry()
    tools.register(resize)
    return tools


def test_one_definition_exports_to_three_formats():
    schema = {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "Of the tile."},
            "rows": {"type": "integer", "default": 8},
            "order": {"type": "string", "enum": ["column", "row"], "default": "row"},
            "pad": {"type": "integer", "description": "In words."},
        },
        "required": ["name"],
        "additionalProperties": False,
    }
    about, tools = {"name": "resize", "description": "Resize a tile."}, registry()
    assert tools.export("openai") == [{"type": "function", "function": {**about, "parameters": schema}}]
    assert tools.export("anthropic") == [{**about, "input_schema": schema}]
    assert tools.export("mcp") == [{**about, "inputSchema": schema, "annotations": {"readOnlyHint": False}}]
    with pytest.raises(api.InputError, match="Choose openai"):
        tools.export("gemini")


def test_every_built_in_tool_has_a_valid_and_described_schema():
    import jsonschema  # Late, since the GPU machine collects this file without it.

    for tool in api.workbench_tools(api.Workbench(), allow_run=True).export("anthropic"):
        jsonschema.Draft202012Validator.check_schema(tool["input_schema"])
        assert 30 < len(tool["description"]) < 1024
        assert all(one["description"] for one in tool["input_schema"]["properties"].values()), tool["name"]


def test_every_array_in_a_schema_names_its_items():
    """OpenAI's API and VS Code refuse a tool with an array that does not."""

    def arrays(schema):
        if isinstance(schema, dict) and schema.get("type") == "array":
            yield schema
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from arrays(part) if isinstance(part, dict | list) else ()

    tools = api.workbench_tools(api.Workbench(), allow_run=True)
    for flavour in ("openai", "anthropic", "mcp"):
        found = list(arrays(tools.export(flavour)))
        assert found and all("items" in array for array in found)


def test_bad_definitions_are_refused():
    def untyped(value):
        """Untyped."""

    def undescribed(value: int): ...

    for function, options, words in (
        (resize, {}, "already registered"),
        (resize, {"name": "re size"}, "cannot name a tool"),
        (untyped, {}, "needs a type"),
        (undescribed, {}, "no docstring"),
    ):
        with pytest.raises(api.InputError, match=words):
            registry().register(function, **options)


def test_arguments_are_taken_as_models_send_them():
    assert registry().execute("resize", '{"name": "a", "rows": "16", "order": null}') == [
        "a",
        16,
        "row",
        None,
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("resise", {}, ["no tool named 'resise'", "resize"]),
        ("resize", {}, ["name is missing", "Of the tile", "resize(name, rows?, order?, pad?)"]),
        ("resize", {"name": "a", "row": 1, "pad": "x"}, ["use 'rows'", "pad cannot be 'x'", "integer"]),
        ("resize", {"name": "a", "order": "diagonal"}, ['["column", "row"]']),
        ("resize", "{name", ["not JSON"]),
        ("resize", "[1]", ["one JSON object"]),
    ],
)
def test_bad_calls_learn_how_to_mend_themselves(name, arguments, words):
    with pytest.raises(api.InputError) as caught:
        registry().execute(name, arguments)
    assert [word for word in words if word not in str(caught.value)] == []


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(["name", "rows", "order", "pad", "task"]), VALUES))
def test_any_arguments_reach_the_tool_with_their_types_or_not_at_all(arguments):
    try:
        name, rows, order, _ = registry().execute("resize", {"name": "a", **arguments})
    except api.InputError as error:
        assert error.next_step
    else:
        assert (type(name), type(rows)) == (str, int) and order in ("row", "column")


@given(st.lists(st.integers(0, 5000), max_size=30), st.integers(1, 40))
def test_pages_are_small_and_give_every_entry_once(lengths, limit):
    entries = [{"number": number, "text": "x" * length} for number, length in enumerate(lengths)]
    seen, offset = [], 0
    while offset is not None:
        page = answers.paged("summary", "entries", entries, offset, limit)
        assert len(json.dumps(page)) < answers.PAGE_CHARACTERS + 1000
        seen += [entry["number"] for entry in page["entries"]]
        offset = page["page"]["next_offset"]
        assert offset is None or f"offset={offset}" in page["left_out"]
    assert seen == list(range(len(entries)))


def test_what_is_cut_is_said_and_what_remains_is_json():
    found = answers.answer(
        "s", text="\ud800" * 3000, many=list(range(50)), ratio=float("nan"), ns=123456789.4
    )
    assert found["many"][-1] == "… 10 more" and found["text"].endswith("1,000 more characters")
    assert (found["ratio"], found["ns"]) == (None, 123456789) and "cut" in found["left_out"]
    assert answers.to_json(found).encode()
