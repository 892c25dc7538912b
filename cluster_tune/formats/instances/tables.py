"""What the files of references and of features share: rows of cells, each about one instance."""

import csv
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from cluster_tune.errors import InputError, shown
from cluster_tune.job import Instance

NAME_COLUMNS = ("instance", "name", "file")
NUMERIC = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")  # meant as a number, in whatever spelling


def cells(line: str) -> list[str]:
    """A line's cells, whether tabs, semicolons, commas or a space separate them."""
    delimiter = next((mark for mark in "\t;," if mark in line), None)
    if delimiter is None:  # "a280 2579", or TSPLIB's "a280 : 2579"
        return [cell.removesuffix(":").strip() for cell in line.rsplit(None, 1)]
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(str(error)) from None
    return [cell.strip() for cell in row]


def row_names(instances: Sequence[Instance], rows: Container[str], what: str) -> list[str | None]:
    """The name of each instance's row in a table, or None where it has no row."""
    names = [next((name for name in _names(i) if name in rows), None) for i in instances]
    # train/1.tsp and test/1.tsp are different instances, so "1.tsp" cannot speak for both.
    uses = {(name, i.given) for name, i in zip(names, instances, strict=True) if name}
    for name, count in Counter(name for name, _ in uses).items():
        if count > 1:
            raise InputError(f"the {what} {shown(name)} fits several instances; give their paths")
    return names


def _names(instance: Instance) -> Iterator[str]:
    """What a table may call an instance: its path, less and less of it, with or without endings."""
    yield instance.name
    parts = instance.given.split("/")
    for start in range(len(parts)):
        name = "/".join(parts[start:])
        yield name
        while instance.file and (shorter := re.sub(r"\.[A-Za-z]\w*$", "", name)) != name:
            yield (name := shorter)
