"""Learn from confirmed cases whom to trust on which cause, and how to combine what the agents say.

Only what the manager saw is used: statements over the cause. No finding leaves its domain.

All of it is pure and deterministic. Fitting takes from milliseconds (100 cases) to seconds (50,000).

    cases.append(confirm(diagnosis, true_cause))  # one per case, oldest first
    revision = revise(cases, serving, settings, fresh=confirmed_since_serving_was_fitted)
    if revision.accepted:
        serving = revision.candidate  # for the `combination` of a dialogue's settings

`settings` are those of the configuration, whose `combination` is the start that few cases stay close to.
With the last version there, cases would count twice.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from aitia import files
from aitia.argumentation import fusion
from aitia.argumentation.combination import Blend, Combination
from aitia.argumentation.diagnosis import Diagnosis
from aitia.argumentation.settings import DEFAULT, Settings
from aitia.argumentation.stacking import fit_correction
from aitia.argumentation.testimony import Docket, Testimony, places
from aitia.argumentation.trust import fit_trust
from aitia.arrays import Ints
from aitia.errors import InputError, located, unknown
from aitia.learning.revision import Marks, Revision, check_revision

_MAX_NUMBERS = 10_000_000  # cases x agents x causes; of more, the newest are used


class Confirmed(Struct, frozen=True):
    testimony: Testimony
    cause: str  # one of `testimony.causes`


def confirm(said: Diagnosis | Sequence[Testimony], cause: str, variable: str = "") -> Confirmed:
    """A case with its true cause, in any letter case. `variable` chooses among several cause variables."""
    testimonies = fusion.testimonies(said.arguments, said.evidence) if isinstance(said, Diagnosis) else said
    testimonies = [testimony for testimony in testimonies if variable in ("", testimony.variable)]
    if not testimonies:
        raise InputError(f"no agent gave its belief about {variable or 'the cause'} in this case")
    for testimony in testimonies:
        if (at := places((cause,), testimony.causes)[0]) >= 0:
            return Confirmed(testimony, testimony.causes[at])
    raise unknown("cause", cause, [name for testimony in testimonies for name in testimony.causes])


def fit(cases: Sequence[Confirmed], settings: Settings = DEFAULT) -> Combination:
    """`settings.combination`, moved as far as the cases demand. With none it stays as it is."""
    blends = dict(settings.combination.variables)
    for variable, (docket, truth) in _dockets(cases).items():
        blends[variable] = fit_blend(docket, truth, blends.get(variable, Blend()), settings)
    return Combination(blends)


def fit_blend(
    docket: Docket, truth: Ints, start: Blend, settings: Settings, groups: Ints | None = None
) -> Blend:
    """Trust first, and then a correction. Cases with one number in `groups` are views of one incident."""
    groups = np.arange(len(docket)) if groups is None else groups
    blend = fit_trust(docket, truth, start, settings.trust, len(np.unique(groups)))
    if correction := fit_correction(docket, truth, blend.beliefs(docket, settings.trust), groups):
        return replace(blend, corrections=(*blend.corrections, correction), reliance=(*blend.reliance, 1.0))
    return blend


def score(combination: Combination, cases: Sequence[Confirmed], settings: Settings = DEFAULT) -> Marks:
    """How well a combination concludes these cases, which should be ones that it was not fitted on."""
    right: list[bool] = []
    chances: list[float] = []
    for variable, (docket, truth) in _dockets(cases).items():
        beliefs = (combination.blend(variable) or Blend()).beliefs(docket, settings.trust)
        right += (beliefs.argmax(axis=1) == truth).tolist()
        chances += beliefs[np.arange(len(truth)), truth].tolist()
    return Marks.of(right, chances)


def revise(
    cases: Sequence[Confirmed], serving: Combination, settings: Settings = DEFAULT, fresh: int | None = None
) -> Revision[Combination]:
    """A new combination, and how it compares with `serving` on the newest cases."""
    return check_revision(
        cases, serving, lambda some: fit(some, settings), lambda c, some: score(c, some, settings), fresh
    )


def _dockets(cases: Sequence[Confirmed]) -> dict[str, tuple[Docket, Ints]]:
    """By variable, the cases as arrays and the position of each true cause."""
    by_variable = defaultdict(list)
    for case in cases:
        by_variable[case.testimony.variable].append(case)
    dockets = {}
    for variable, own in by_variable.items():
        width = max(len(case.testimony.voices) * len(case.testimony.causes) for case in own)
        own = own[-max(1, _MAX_NUMBERS // width) :]
        docket = Docket.of([case.testimony for case in own])
        dockets[variable] = docket, np.array([places((case.cause,), docket.causes)[0] for case in own])
    return dockets


def dumps(combination: Combination) -> bytes:
    """JSON."""
    return msgspec.json.encode(combination) + b"\n"


def loads(data: bytes) -> Combination:
    try:
        return msgspec.json.decode(files.decode(data), type=Combination)
    except msgspec.DecodeError as error:
        raise InputError(f"not a combination as `aitia learn --config` writes it: {error}") from None


def read(path: files.FilePath) -> Combination:
    with located(path):
        return loads(files.read_bytes(path))


def write(combination: Combination, path: files.FilePath) -> None:
    files.write_bytes(path, dumps(combination))
