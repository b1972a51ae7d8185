"""One real `perdure serve`, with its own Temporal server, for the whole suite."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from openai import OpenAI

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "python-tool"
PERDURE = ["node", ROOT / "dist" / "src" / "cli" / "main.js"]
TOKEN = "a-token-for-tests"


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "clerk.yaml").write_text("tools: { math: true, clock: true }\napproval: [get_current_datetime]\n")
    # The developer's own keys and servers never reach a test.
    env = {
        name: value
        for name, value in os.environ.items()
        if name == "PERDURE_TEMPORAL_BIN" or not name.startswith(("OPENAI", "ANTHROPIC", "TEMPORAL", "PERDURE", "OTEL"))
    }

    def perdure(*args):
        done = subprocess.run([*PERDURE, *args, "--json"], env=env, cwd=home, check=True, stdout=subprocess.PIPE)
        return json.loads(done.stdout)

    with running(["node", Path(__file__).with_name("model.mjs")]) as model:
        env |= {"PERDURE_HOME": str(home), "PERDURE_API_TOKEN": TOKEN}
        env["OPENAI_BASE_URL"] = model.stdout.readline().strip()
        command = [*PERDURE, "serve", "clerk.yaml", EXAMPLE / "agent.yaml", "--port", "0", "--json"]
        try:
            with running(command, env=env, cwd=home) as serve:
                lines = []
                for line in serve.stdout:
                    lines.append(line)
                    if line == "}\n":
                        break
                yield SimpleNamespace(**json.loads("".join(lines)), perdure=perdure)
        finally:
            perdure("down")


@pytest.fixture
def client(server):
    with OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN, timeout=120) as opened:
        yield opened
