"""The helper process."""

import signal
import sys

import msgspec

from stoker.control.runs.sweep.questions import Answer, Asking, Read, Suggest
from stoker.control.runs.sweep.reading import read
from stoker.spec.errors import SpecError
from stoker.spec.runs.sweep import read_sweep


def _answer(asking: Asking) -> object:
    sweep, question = read_sweep(asking.sweep), asking.question
    if isinstance(question, Read):
        return read(sweep, question)
    from stoker.control.runs.sweep import searching

    if isinstance(question, Suggest):
        return searching.suggest(sweep, question.seed, question.number, question.trials)
    return searching.should_prune(sweep, question.steps, question.peers)


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):  # the server has ended
            return
        try:
            answer = Answer(_answer(msgspec.json.decode(line, type=Asking)))
        except SpecError as error:
            answer = Answer(problem=str(error))
        except Exception as error:
            answer = Answer(problem=f"The sweep's helper process failed: {error!r}")
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()
