"""Stands in for your application."""

ANSWERS = {
    "open": "We open at nine.",
    "return": "Yes, within 30 days.",
    "ship": "Yes, we ship to all of Europe.",
    "invoice": "No, only by card.",
    "warranty": "Two years.",
}


async def answer_case(case: dict) -> str:
    return next(answer for keyword, answer in ANSWERS.items() if keyword in case["user_input"])
