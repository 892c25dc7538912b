import json

from tests import commands
from tests.formats.samples import IRACE_PARAMETERS, PCS, write


def run(tmp_path, text, *options):
    file = write(tmp_path, {"p.txt": text}) / "p.txt"
    return commands.invoke("space", file, *options).stdout


def test_json_has_the_counts_and_active_values_only(tmp_path):
    output = run(tmp_path, PCS, "--json", "--sample", "30")
    described = json.loads(output)
    samples = described.pop("samples")
    assert (described, len(samples)) == ({"parameters": 4, "conditional": 1, "forbidden": 1}, 30)
    assert all(("q-0" in s) == (s["algorithm"] == "acs" and s["ants"] > 10) for s in samples)
    assert run(tmp_path, PCS, "--json", "--sample", "30") == output


def test_the_table_spells_out_bounds_and_conditions(tmp_path):
    lines = [" ".join(line.split()) for line in run(tmp_path, IRACE_PARAMETERS).splitlines()]
    assert lines[0] == "Parameters: 4, conditional: 1, forbidden: 1"
    assert 'rank integer 1 to min(ants, 10) algorithm in ["as"]' in lines
    assert lines[-2:] == ["Forbidden:", "alpha == 0.0 and ants > 50"]
