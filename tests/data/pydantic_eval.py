"""The benchmark's eval in pydantic-evals. Usage: pydantic_eval.py CASES AT_ONCE EXPECTED"""

import sys

from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

count, at_once, expected = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
agent = Agent("openai-chat:mock", instructions="You are main.")


async def answer(prompt):
    # The server streams every reply.
    async with agent.run_stream(prompt) as run:
        return await run.get_output()


cases = [
    Case(name=f"case {number}", inputs=f"case {number}") for number in range(count)
]
dataset = Dataset(name="bench", cases=cases, evaluators=[Contains(expected)])
report = dataset.evaluate_sync(answer, max_concurrency=at_once, progress=False)
passed = sum(
    all(check.value for check in case.assertions.values()) for case in report.cases
)
print(f"{passed} passed")
