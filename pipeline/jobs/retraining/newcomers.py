"""Finishes the first models of new valves as `fit` does, with what the rest of the plant shows."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pipeline.jobs.retraining.valve import Proposal
from pipeline.jobs.training.fleetwide import with_cascades, with_wanders
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.witnesses import with_witnesses
from pipeline.roles import TagUse


def witnessed(
    proposals: Iterable[Proposal],
    sums: HourlySums,
    uses: Sequence[TagUse],
    ignored: Collection[str],
) -> Iterator[Proposal]:
    """Pass proposals on as they come, but last of all the new valves', with their witnesses."""
    new = []
    for proposal in proposals:
        if proposal.first_fit:
            new.append((proposal, proposal.first_fit))
        else:
            yield proposal
    fits = with_witnesses(with_cascades([fit for _, fit in new]), sums, uses, ignored)
    for (proposal, _), model in zip(new, with_wanders(fits), strict=True):
        yield replace(proposal, model=model, sought=True)
