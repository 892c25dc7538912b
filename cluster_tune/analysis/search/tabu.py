"""CLOIS's opposite information: the values that went into its tabu list."""

import json
from collections import Counter, defaultdict

from cluster_tune.analysis.statistics.arrays import positions
from cluster_tune.analysis.study import Study
from cluster_tune.space import Space, Value

Insertions = dict[str, Counter[Value]]  # by parameter, the most involved first


def _in_space(space: Space, name: str, value: Value) -> bool:
    """The job may have lost a parameter or a listed value since."""
    parameter = space.parameters[space.index[name]] if name in space.index else None
    return parameter is not None and (parameter.numeric or value in parameter.values)


def insertions(study: Study) -> dict[str, Insertions]:
    """By tuner, summed over its repetitions."""
    found: dict[str, Insertions] = {tuner: defaultdict(Counter) for tuner in study.tuners}
    for results in study.folders:
        events = results.read("events", "tuner", "repetition", "kind", "detail", current=True)
        events = events.filter(positions(events["kind"], ["tabu"]) == 0)
        owners, details = study.owners(results, events).tolist(), events["detail"].to_pylist()
        for (owner, detail), count in Counter(zip(owners, details, strict=True)).items():
            move = json.loads(detail)
            if owner >= 0 and _in_space(study.job.space, move["parameter"], move["value"]):
                found[study.tunings[owner].tuner][move["parameter"]][move["value"]] += count
    return {
        tuner: dict(sorted(counts.items(), key=lambda item: -item[1].total()))
        for tuner, counts in found.items()
        if counts
    }
