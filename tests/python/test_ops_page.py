"""docs/ops.md is made from the server's op table. Run this file as a script to write it anew."""

import itertools
import json
from pathlib import Path

import augd

PAGE = Path(__file__).parents[2] / "docs" / "ops.md"
INTRODUCTION = """<!-- Made from the op table by tests/python/test_ops_page.py. -->
# Ops

Every op and its parameters; `augctl ops` prints the same. [Recipes](recipes.md) explains steps, units and
distributions. Every step also takes `p`, its chance, which is 1 unless stated.
"""


def parameter_row(parameter):
    values = parameter["type"]
    if "minimum" in parameter:
        values += f"; {parameter['minimum']:.10g} to {parameter['maximum']:.10g}".replace(
            "9.007199255e+15", "2⁵³ − 1"
        )
    elif "choices" in parameter:
        values = ", ".join(f"`{choice}`" for choice in parameter["choices"])
    default = parameter.get("default")
    shown = "required" if parameter.get("required") else "" if default is None else f"`{json.dumps(default)}`"
    return f"| `{parameter['name']}` | {values} | {shown} | {parameter['doc']} |"


def op_section(op):
    chance = f" `p` defaults to {op['p']:g}." if op["p"] != 1 else ""
    lines = [f"### `{op['name']}`", "", op["doc"] + chance, ""]
    if op["parameters"] and "same_as" not in op:
        lines += ["| Parameter | Values | Default | Meaning |", "|---|---|---|---|"]
        lines += [*map(parameter_row, op["parameters"]), ""]
    return lines


def page(ops):
    families = [
        (family, list(members)) for family, members in itertools.groupby(ops, lambda op: op["family"])
    ]
    lines = [INTRODUCTION, "| Family | Ops |", "|---|---|"]
    for family, members in families:
        links = ", ".join(f"[`{op['name']}`](#{op['name']})" for op in members)
        lines.append(f"| {family} | {links} |")
    lines.append("")
    for family, members in families:
        lines += [f"## {family}", "", *itertools.chain.from_iterable(map(op_section, members))]
    return "\n".join(lines)


def test_the_op_page_is_current(client):
    assert PAGE.read_text() == page(client.ops()), "run this file as a script to update docs/ops.md"


def test_the_recipe_page_lists_every_preset(client):
    text = PAGE.with_name("recipes.md").read_text()
    assert [name for name in client.presets() if f"`{name}`" not in text] == []


if __name__ == "__main__":
    with augd.serve("--engine", "cpu") as server, augd.connect(server.address) as connection:
        PAGE.write_text(page(connection.ops()))
