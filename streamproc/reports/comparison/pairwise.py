"""Which of two outputs is better, over many inputs."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import Field

from streamproc.reports.enum_fields import OneOf, require_valid_choices
from streamproc.reports.rubric.judges import JudgeMetadata
from streamproc.reports.timestamps import UNSET_TIME, Time, get_utc_now
from streamproc.reports.wire import Sparse, WireModel


class Winner(StrEnum):
    A = "A"
    B = "B"
    TIE = "tie"
    UNCERTAIN = "uncertain"


class CategoryWinner(WireModel):
    category: str = ""
    winner: Annotated[str, OneOf(Winner, or_empty=True)] = ""
    margin: Sparse[float] = 0
    reasoning: Sparse[str] = ""


class PairwiseComparison(WireModel):
    when_absent = {"created_at": UNSET_TIME}

    id: Sparse[str] = ""
    input: str = ""
    output_a: str = ""
    output_b: str = ""
    winner: Annotated[str, OneOf(Winner, or_empty=True)] = ""
    confidence: Sparse[float] = 0
    reasoning: str = ""
    category_scores: Sparse[list[CategoryWinner]] = []
    judge: Sparse[JudgeMetadata | None] = None
    metadata: Sparse[dict[str, Any]] = {}
    created_at: Time = Field(default_factory=get_utc_now)

    def swapped(self) -> Self:
        """An undecided copy with the outputs exchanged, to test a judge for position bias."""
        metadata = {"swapped_from": self.id}
        return type(self)(input=self.input, output_a=self.output_b, output_b=self.output_a, metadata=metadata)


class PairwiseResult(WireModel):
    comparisons: list[PairwiseComparison] = []
    win_rate_a: float = 0
    win_rate_b: float = 0
    tie_rate: float = 0
    overall_winner: Annotated[str, OneOf(Winner, or_empty=True)] = ""
    confidence: float = 0


def aggregate_pairs(comparisons: Sequence[PairwiseComparison]) -> PairwiseResult:
    """Rates are fractions of all comparisons, including uncertain ones."""
    for index, comparison in enumerate(comparisons):
        require_valid_choices(comparison, "comparisons", index)
    wins = Counter(comparison.winner for comparison in comparisons)
    total = len(comparisons) or 1
    win_difference = wins[Winner.A] - wins[Winner.B]
    tie_result = Winner.TIE if wins[Winner.A] or wins[Winner.TIE] else Winner.UNCERTAIN
    return PairwiseResult(
        comparisons=list(comparisons),
        win_rate_a=wins[Winner.A] / total,
        win_rate_b=wins[Winner.B] / total,
        tie_rate=wins[Winner.TIE] / total,
        overall_winner=Winner.A if win_difference > 0 else Winner.B if win_difference < 0 else tie_result,
        confidence=abs(win_difference) / total,
    )
