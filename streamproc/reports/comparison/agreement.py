"""Inter-rater agreement. Each pair is the first rater's value and the second rater's."""

import statistics
from collections import Counter
from collections.abc import Iterable

from streamproc.reports.rubric.results import CategoryResult
from streamproc.reports.wire import CamelModel, Int


class RatingAgreement(CamelModel):
    exact_agreement: float = 0
    adjacent_agreement: float = 0
    mean_absolute_difference: float = 0
    pearson_correlation: float = 0
    sample_size: Int = 0


class LabelAgreement(CamelModel):
    """`confusion_matrix` maps "first:second", such as "pass:fail", to a count."""

    exact_agreement: float = 0
    confusion_matrix: dict[str, Int] = {}
    sample_size: Int = 0


def paired_results(
    first: Iterable[CategoryResult], second: Iterable[CategoryResult]
) -> list[tuple[CategoryResult, CategoryResult]]:
    """Pair each result in `first` with the last result in `second` for its category. Unpaired ones are ignored."""
    by_category = {result.category: result for result in second}
    return [(result, by_category[result.category]) for result in first if result.category in by_category]


def inter_rater_reliability(first: Iterable[CategoryResult], second: Iterable[CategoryResult]) -> RatingAgreement:
    return rating_agreement((left.rating, right.rating) for left, right in paired_results(first, second))


def categorical_agreement(first: Iterable[CategoryResult], second: Iterable[CategoryResult]) -> LabelAgreement:
    return label_agreement((left.score, right.score) for left, right in paired_results(first, second))


def rating_agreement(pairs: Iterable[tuple[float, float]]) -> RatingAgreement:
    ratings = list(pairs)
    if not ratings:
        return RatingAgreement()
    first, second = zip(*ratings, strict=True)
    differences = [abs(left - right) for left, right in ratings]
    both_vary = len(set(first)) > 1 and len(set(second)) > 1
    return RatingAgreement(
        exact_agreement=differences.count(0) / len(differences),
        adjacent_agreement=sum(round(difference, 9) <= 1 for difference in differences)
        / len(differences),  # 4.4 - 3.4 > 1 in floating point
        mean_absolute_difference=statistics.fmean(differences),
        pearson_correlation=statistics.correlation(first, second) if both_vary else 0,
        sample_size=len(differences),
    )


def label_agreement(pairs: Iterable[tuple[str, str]]) -> LabelAgreement:
    cells = Counter(pairs)
    match_count = sum(count for (left, right), count in cells.items() if left == right)
    return LabelAgreement(
        exact_agreement=match_count / (cells.total() or 1),
        confusion_matrix={f"{left}:{right}": count for (left, right), count in sorted(cells.items())},
        sample_size=cells.total(),
    )


def cohens_kappa(pairs: Iterable[tuple[str, str]]) -> float | None:
    """Agreement beyond chance, from -1 to 1. None where undefined: no pairs, or one label used throughout."""
    labels = list(pairs)
    first, second = Counter(left for left, _ in labels), Counter(right for _, right in labels)
    pair_count = len(labels)
    match_count = sum(left == right for left, right in labels)
    expected_matches = sum(count * second[label] for label, count in first.items())
    return (
        None
        if expected_matches == pair_count * pair_count
        else (pair_count * match_count - expected_matches) / (pair_count * pair_count - expected_matches)
    )
