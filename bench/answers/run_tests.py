"""Reads a program and its tests as JSON, and prints a JSON list that holds the first failure, if there is one."""

import ast
import contextlib
import io
import json
import resource
import signal
import sys
import traceback
from types import FrameType

CPU_SECONDS = 5
MEMORY_BYTES = 2**30


def time_out(_signal: int, _frame: FrameType | None) -> None:
    raise TimeoutError("the function does not return")


def describe(error: BaseException, test: str) -> str:
    """The test's line, and what came of it, as a test runner would show them."""
    outcome = f"{type(error).__name__}: {error}"
    frames = [entry for entry in traceback.walk_tb(error.__traceback__) if entry[0].f_code.co_filename == "tests"]
    if not frames:
        return outcome
    frame, line = frames[-1]
    for node in ast.walk(ast.parse(test)):
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
            if isinstance(error, AssertionError) and isinstance(node.test, ast.Compare):
                left = ast.unparse(node.test.left)
                outcome = f"the left side is {eval(left, frame.f_globals, frame.f_locals)!r}"
            return f"{ast.unparse(node.test)} fails: {outcome[:300]}"
    return outcome


def failures(program: str, test: str) -> list[str]:
    names: dict[str, object] = {}
    try:
        exec(compile(program, "program", "exec"), names)
        exec(compile(test, "tests", "exec"), names)
    except BaseException as error:
        return [describe(error, test)]
    return []


resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
signal.signal(signal.SIGPROF, time_out)
signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
with contextlib.redirect_stdout(io.StringIO()):
    found = failures(**json.load(sys.stdin))
print(json.dumps(found))
