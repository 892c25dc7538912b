"""Whether a folder's files are of one moment. Those of a copy made in mid-tuning may not be.

Compaction moves rows from the journal into the parts, so a copy that took one before it and the
other after it lacks rows. Each file says how far the log had got; the rest must reach that far.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from cluster_tune.store.journal import Segments
from cluster_tune.store.layout import LEFT_FOR
from cluster_tune.store.parts import Part

ADVICE = (
    "If it is a copy, it was made while the tuning ran: copy it again. "
    "Otherwise, restore it from a copy."
)


def fault(
    contents: Mapping[str, Any],
    journal: Segments,
    parts: Mapping[str, Sequence[Part]],
    spent: int,
    edition: int | None,
) -> str | None:
    """What is wrong, if anything. `spent` is the summary's: read it first, and the parts last."""
    every = [part for own in parts.values() for part in own]
    editions = {contents.get("edition", 0), *(part.notes.get("edition", 0) for part in every)}
    if len(editions if edition is None else editions | {edition}) > 1:
        return "some of its files are from before a change to the tuning, and some from after it"
    compacted = contents["segment"]
    for name, own in parts.items():
        stored, expected = sum(part.rows for part in own), contents["rows"].get(name, 0)
        if name in LEFT_FOR and own:  # it shrinks, but every compaction writes it
            if own[0].segment < compacted:
                return f"{name}/ is older than the other tables"
        elif stored < expected:
            return f"{name}/ has {stored} of its {expected} rows: a part is missing or out of date"
    newest = max([compacted, *journal, *(part.segment for part in every)])
    for number in range(compacted + 1, newest + 1):
        held = sum(map(len, journal.get(number, {}).values()))
        lines = [part.notes.get("lines", 0) for part in every if part.segment == number]
        if number not in journal or held < max(lines, default=0):
            return f"rows of journal/{number:08}.jsonl are missing"
    rows = contents["rows"].get("evaluations", 0)
    if newest == compacted and spent > rows:
        return (
            f"summary.json counts {spent} runs, and the tables hold {rows} "
            "(to carry on with those alone, delete summary.json)"
        )
    return None
