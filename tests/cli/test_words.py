from cluster_tune.cli import words
from cluster_tune.store.summary import Summary


def test_the_count_of_runs_says_where_to_find_the_cause_of_failures():
    healthy, failing = (next(words.work(Summary("j", False, executed=9, failed=n))) for n in (0, 2))
    assert healthy.endswith("9 executed, 0 failed")
    assert "2 failed (`cluster-tune report` shows why)" in failing
