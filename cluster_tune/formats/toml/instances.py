"""A job's `[instances]`."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated

from cluster_tune.errors import shown, some
from cluster_tune.formats import instances
from cluster_tune.formats.instances import lists
from cluster_tune.formats.instances.folders import in_folder, matching
from cluster_tune.formats.instances.tables import read_features, with_features, with_references
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import is_file, is_folder, resolve
from cluster_tune.formats.toml.target import Pattern
from cluster_tune.job import NO_INSTANCE, Instance
from cluster_tune.validation import must
from cluster_tune.variables import expand_variables

Instances = tuple[Instance, ...]
_Numbered = Annotated[int | float, must("be a text, a path or a number", lambda x: abs(x) < 1e308)]

_SPAN = re.compile(r"\{(\d{1,18})\.\.(\d{1,18})\}")


def read_instances(table: Node, folder: Path, notices: list[str]) -> tuple[Instances, Instances]:
    """The training and test instances."""
    if table and not table.is_table:
        table = Node({"train": table.value}, table.document, table.keys)
    table.fields("train", "test", "folder", "category", "references", "features")
    if not table or (table.document is None and not any(table.entries().values())):
        return (NO_INSTANCE,), ()
    base = node.folder(node.path(folder)) if (node := table["folder"]) else folder
    listed, tested = (_read_set(table[use], folder, base, notices) for use in ("train", "test"))
    if not listed:
        raise table["train"].error(
            "no instances: 'instances.train' gives none"
            if table["train"]
            else "no instances: set 'train', or leave [instances] out if the target takes none"
        )
    with table["test"].blame():
        train, test = instances.distinct_sets(listed, tested, notices)
    both = [*train, *test]
    if table["category"]:
        both = _categorised(both, table["category"])
    if node := table["references"]:
        both = with_references(both, node, None if node.is_table else _file(node, folder, base))
    if node := table["features"]:
        with node.blame():
            both = with_features(both, read_features(_file(node, folder, base)))
        if missing := [instance.name for instance in both[: len(train)] if not instance.features]:
            raise node.error(f"'{node.name}' has no row for {some(missing)}")
    return tuple(both[: len(train)]), tuple(both[len(train) :])


def _file(node: Node, folder: Path, base: Path) -> Path:
    """A list or a table may lie beside the job, or in the instances' folder."""
    return beside if is_file(beside := node.path(folder)) else node.file(node.path(base))


def _read_set(node: Node, folder: Path, base: Path, notices: list[str]) -> list[Instance]:
    from_python: list[tuple[None, Instance]] = []

    def each() -> Iterator[Instance]:
        for item in node.items():
            with item.blame():
                if item.is_table:
                    yield from _from_table(item, folder, base, notices)
                elif node.document is None and node.is_list and not _is_pattern(item, base):
                    yield (instance := _from_python(item, base))
                    from_python.extend([(None, instance)] if instance.number is None else [])
                elif isinstance(item.value, int | float):
                    yield _from_number(item)
                else:
                    yield from _from_path(item, base, notices)

    with node.blame():
        found = instances.limited(each())
        lists.read_list(None, from_python, lambda i: (i.name, i), [base], notices, strict=True)
    return found


def _is_pattern(item: Node, base: Path) -> bool:
    value = item.value
    return isinstance(value, str) and (
        "*" in value or ("/" in value and is_folder(resolve(base, value)))
    )


def _from_python(item: Node, base: Path) -> Instance:
    """A Python caller's instances need not be files."""
    if isinstance(item.value, os.PathLike):
        if not (path := resolve(base, item.text())).exists():
            raise item.error(f"there is no instance {path}")
        return instances.at_path(item.text(), base)
    if isinstance(item.value, str):
        return instances.path_or_name(_name(item), base)
    return _from_number(item)


def _name(item: Node) -> str:
    if not item.text().strip():
        raise item.error("an instance's name is empty")
    return item.text()


def _from_number(item: Node) -> Instance:
    number = item.read(_Numbered)
    return Instance(str(number), str(number), number=number)


def _from_table(table: Node, folder: Path, base: Path, notices: list[str]) -> Iterator[Instance]:
    table.fields("names", "list")
    if table.one_of("names", "list") == "list":
        file = _file(table["list"], folder, base)

        def read(line: str) -> tuple[str, Instance]:
            first, *extra = lists.words_of(line, [base])
            return first, instances.path_or_name(first, base, extra)

        yield from lists.read_list(file, lists.listed_lines(file), read, [base], notices, True)
    for item in table["names"].items():
        if isinstance(item.value, str):
            yield from (Instance(name, name) for name in _expanded(item, _name(item)))
        else:
            yield _from_number(item)


def _expanded(item: Node, text: str) -> Iterator[str]:
    """`a{1..3}` is a1, a2 and a3. `{01..10}` keeps its zeros."""
    pieces = _SPAN.split(text)
    firsts, lasts = pieces[1::3], pieces[2::3]
    spans = [range(int(first), int(last) + 1) for first, last in zip(firsts, lasts, strict=True)]
    if not all(spans) or len(spans) > 10 or math.prod(map(len, spans)) > instances.MAX_INSTANCES:
        raise item.error(f"{shown(text)} must give 1 to {instances.MAX_INSTANCES:,} instances")
    for numbers in product(*spans):
        parts = zip(numbers, firsts, pieces[3::3], strict=True)
        yield pieces[0] + "".join(str(n).zfill(len(first)) + rest for n, first, rest in parts)


def _from_path(item: Node, base: Path, notices: list[str]) -> Iterator[Instance]:
    # A leading $VARIABLE or ~ stays in the name, since its value differs between machines.
    prefix, slash, rest = _name(item).partition("/")
    if prefix.startswith(("$", "~")) and is_folder(root := resolve(base, expand_variables(prefix))):
        base, rest = root, rest or "."
    else:
        prefix, rest = "", prefix + slash + rest
    for written in _expanded(item, expand_variables(rest)):
        path = resolve(base, written)
        if single := instances.file_or_part(written, base):
            found = [single]
        else:
            found = (in_folder if is_folder(path) else matching)(written, base, notices)
        if not found:
            hint = "" if re.search(r"[*/.]", written) else "; for names, write { names = [...] }"
            raise item.error(f"no instances: no file matches {path}{hint}")
        yield from (replace(i, name=f"{prefix}/{i.name}") if prefix else i for i in found)


def _categorised(both: list[Instance], node: Node) -> list[Instance]:
    pattern, result = re.compile(node.read(Pattern)), []
    for instance in both:
        match = pattern.search(instance.name)
        if match is None:
            raise node.error(f"'{node.name}' does not match the instance {shown(instance.name)}")
        result.append(replace(instance, category=match[min(pattern.groups, 1)]))
    return result
