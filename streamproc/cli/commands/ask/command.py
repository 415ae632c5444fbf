"""`streamproc ask QUESTION`"""

import argparse
import sys

from streamproc.common.errors import StreamprocError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", nargs="+", metavar="QUESTION", help="such as: which prompt version passes most?")
    parser.add_argument("--model", help="bedrock:MODEL or openai:MODEL; the judge's model by default")
    parser.add_argument("--json", action="store_true", help="print the answer and its queries as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    import orjson

    from streamproc.analyst.agent_loop import answer_question
    from streamproc.cli.commands.ask.transcript import format_transcript
    from streamproc.settings import load_settings
    from streamproc.store import open_store

    settings = load_settings()
    model = arguments.model or settings.policy.load_policies().default.judge.models[0]
    provider, _, model_id = model.partition(":")
    if provider not in ("bedrock", "openai") or not model_id:
        raise StreamprocError(f"{model!r} cannot answer questions: pass --model bedrock:MODEL or --model openai:MODEL")
    with open_store(settings.store) as store:
        answer = answer_question(" ".join(arguments.question), store, model, settings.judge)
    if arguments.json:
        document = {"answer": answer.text, "model": model, "queries": [query._asdict() for query in answer.queries]}
        sys.stdout.buffer.write(orjson.dumps(document) + b"\n")
    else:
        print(format_transcript(answer))
    return 0
