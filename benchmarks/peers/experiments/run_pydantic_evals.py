import sys

from pydantic_ai.models import infer_model
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge
from target import answer_case, read_cases

model = infer_model("openai-chat:gpt-4o")  # created once, so that all calls share one HTTP client
judge = LLMJudge("The answer is correct.", model, include_input=True, include_expected_output=True)
cases = [Case(name=case["case_id"], inputs=case, expected_output=case["reference"]) for case in read_cases()]
dataset = Dataset(name="orders", cases=cases, evaluators=[judge])
report = dataset.evaluate_sync(answer_case, max_concurrency=int(sys.argv[1]), progress=False)
print(sum(result.value for case in report.cases for result in case.assertions.values()), "passed")
