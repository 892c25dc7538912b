"""One round of the loop: model the runs, name the answer, race the finalists and propose more."""

import numpy as np
from threadpoolctl import ThreadpoolController

from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.goal import Goal
from cluster_tune.tuners.model.opening import open_blindly
from cluster_tune.tuners.model.posterior import Posterior
from cluster_tune.tuners.model.proposals import Proposer
from cluster_tune.tuners.model.race import Race, final_share
from cluster_tune.tuners.model.standings import Standings
from cluster_tune.tuners.model.state import Decision, Situation
from cluster_tune.tuners.model.table import FINISHED, Table
from cluster_tune.tuners.model.terms import Terms


# More threads would change the rounding, and take the workers' CPUs.
@ThreadpoolController().wrap(limits=1)  # type: ignore[untyped-decorator]
def plan(situation: Situation, batch: Batch) -> Decision:
    """Fills the batch."""
    table = Table(situation, batch.rejected)
    if not ((table.ending == FINISHED) & (table.source == 0)).any():
        return open_blindly(situation, batch) or situation.state.decision
    state, before = situation.state, situation.state.decision
    posterior = Posterior(table, before.fits, np.random.default_rng(situation.seed))
    goal = Goal(posterior)
    terms = Terms(situation, posterior, goal.leaders())
    proposer = Proposer(posterior, goal, terms, batch)
    batch.size_for(proposer.typical)
    final = not state.searching or batch.ahead + batch.due / 2 >= 1 - final_share(table.problem)
    if final:
        batch.size_for(proposer.offers[0].typical)

    nominees = proposer.nominees() if state.searching and situation.progress < 1 else []
    pool = state.entrants or (*table.calibrations, *before.finalists, *state.holders, *nominees)
    pool = tuple([c for c in dict.fromkeys(pool) if c not in batch.rejected] or table.calibrations)
    nominated = [c for c in pool if c in nominees or c in before.nominated]
    race = Race(posterior, goal, terms, pool, nominated, batch)
    leaders, outputs = Standings(posterior, goal, race).verdict()

    finalists, share = race.field(leaders, final)
    due = batch.due if final else share * batch.due - before.debt
    race.run(finalists, due)
    debt = 0 if final else max(0, batch.price - due)
    if state.searching and not batch.full:
        proposer.propose([*nominees, goal.ranked[0]][0], race.lucky(leaders[0]))
    answer, field = pool[leaders[0]], [pool[k] for k in finalists]
    return Decision(
        answer, outputs, field, nominated, debt, proposer.screened, final, posterior.fits
    )
