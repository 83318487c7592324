"""Import vLLM once for many rehearsals. Runs in vLLM's environment; real_rehearsal.py starts it.

The argument is the path of the rehearsal's script. Each line of input is a case's arguments and environment, and is
answered by a line with what the steps printed. The first case runs in this process, so that the others, each in a
fork, find most modules loaded.
"""

import contextlib
import importlib
import io
import json
import os
import sys
import traceback
from pathlib import Path


def rehearse(script, line, answers):
    arguments, env = json.loads(line)
    os.environ.clear()
    os.environ.update(env)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        script["rehearse"](arguments)
        print(script["MARK"] + json.dumps(script["END"]))
    print(json.dumps(output.getvalue()), file=answers, flush=True)


def rehearse_in_a_fork(script, line, answers):
    if not (child := os.fork()):
        try:
            rehearse(script, line, answers)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        sys.exit(f"The rehearsal ended with status {status}.")


def main(path):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    script = {"__name__": "rehearsal_script"}
    exec(Path(path).read_text(), script)
    script["Start"]([]).load()
    # vLLM would import itself again, in a new process, to look at each model's class.
    importlib.import_module("vllm.model_executor.models.registry")._run_in_subprocess = lambda work: work()
    rehearse(script, sys.stdin.readline(), answers)
    for line in sys.stdin:
        rehearse_in_a_fork(script, line, answers)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
