import asyncio
import sys

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import GEval
from deepeval.test_case import LLMTestCase, SingleTurnParams
from target import answer_case, read_cases

CONCURRENCY = int(sys.argv[1])


async def build_test_cases():
    semaphore = asyncio.Semaphore(CONCURRENCY)

    async def build_test_case(case):
        async with semaphore:
            response = await answer_case(case)
        return LLMTestCase(input=case["user_input"], actual_output=response, expected_output=case["reference"])

    return await asyncio.gather(*map(build_test_case, read_cases()))


parameters = [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT, SingleTurnParams.EXPECTED_OUTPUT]
# Given steps, GEval makes one call for each case. Display and caching are off, to save DeepEval's CPU.
metric = GEval("correctness", parameters, evaluation_steps=["The answer is correct."], model="gpt-4o")
result = evaluate(
    asyncio.run(build_test_cases()),
    [metric],
    async_config=AsyncConfig(max_concurrent=CONCURRENCY),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
    cache_config=CacheConfig(write_cache=False),
)
print(sum(test.success for test in result.test_results), "passed")
