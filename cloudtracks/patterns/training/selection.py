"""Choose the networks whose errors differ, as only those improve one another."""

from collections.abc import Sequence

from cloudtracks.patterns.training.ablation import Variant


def complementary(members: Sequence[Variant], count: int) -> list[Variant]:
    """Start with the best, and keep adding the one with which the ensemble validates best."""

    def together(numbers: list[int]) -> float:
        joined = Variant("", members[0].dataset, [run for n in numbers for run in members[n].runs])
        return float((joined if len(numbers) > 1 else members[numbers[0]]).scores("validation").mean())

    chosen: list[int] = []
    while len(chosen) < count:
        others = (number for number in range(len(members)) if number not in chosen)
        chosen.append(max(others, key=lambda number: together([*chosen, number])))
    return [members[number] for number in sorted(chosen)]
