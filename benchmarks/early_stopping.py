"""What early stopping saves, and how often its verdict is that of three samples.

python -m benchmarks.early_stopping SCORES.jsonl

Each line holds three scores, from 0 to 1, that a judge gave one answer: `{"scores": [1.0, 0.75, 1.0]}`.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from streamproc.evaluation.verdict import Sample, can_stop_early, decide_verdict
from streamproc.policy.criteria import BUILT_IN
from streamproc.policy.models import JudgeOptions
from streamproc.policy.rubric import Rubric


def main(path):
    rubric, options = Rubric.from_set(BUILT_IN, JudgeOptions(criteria=["faithfulness", "completeness"])), JudgeOptions()
    rows = [json.loads(line)["scores"] for line in Path(path).read_text().splitlines()]
    stopped, changes = 0, Counter()
    for scores in rows:
        samples = [Sample({"faithfulness": score}, "") for score in scores]
        if can_stop_early(rubric, options, samples[:2]):
            stopped += 1
            early, full = (
                decide_verdict(rubric, options, samples[:count], min_sample_count=2).status for count in (2, 3)
            )
            if early != full:
                changes[f"{early} instead of {full}"] += 1
    print(f"{stopped} of {len(rows)} stop early: {stopped / (3 * len(rows)):.1%} fewer calls")
    print(f"{1 - changes.total() / len(rows):.1%} of verdicts are those of three samples; the others: {dict(changes)}")


if __name__ == "__main__":
    main(sys.argv[1])
