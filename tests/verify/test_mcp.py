"""`testmend mcp` under the official SDK's client."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import CallToolResult, TextContent

from support import BINARY, FIX_CALC, Json, Project, call, finish, is_running, reply, wait_until
from support.machine import DEADLINE

pytestmark = [pytest.mark.any_runner, pytest.mark.no_repeats]


def serve(project: Project, session: Callable[[Client], Awaitable[None]], *flags: str, mode: Any = "auto") -> None:
    async def run() -> None:
        server = StdioServerParameters(command=str(BINARY), args=["mcp", *flags], env=project.env, cwd=project.root)
        async with asyncio.timeout(DEADLINE), Client(server, mode=mode) as client:
            await session(client)

    with project.unchanged():
        asyncio.run(run())


def text(result: CallToolResult) -> str:
    [block] = result.content
    assert isinstance(block, TextContent)
    return block.text


async def data(client: Client, tool: str, **arguments: object) -> Any:
    result = await client.call_tool(tool, {"wait": DEADLINE} | arguments)
    assert not result.is_error, text(result)
    return result.structured_content


@pytest.mark.own_runner
@pytest.mark.parametrize("mode, revision", [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_each_tool_answers_in_each_revision(calc, mode, revision):
    calc.write({"calc.py": calc.read("calc.py").replace("n * 2", "n * 3")})
    reports = []

    async def report(progress: float, total: float | None, message: str | None) -> None:
        reports.append(message)

    async def session(client: Client) -> None:
        tools = (await client.list_tools()).tools
        assert (client.protocol_version, [it.name for it in tools]) == (revision, ["run_tests", "fix", "verify"])
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)

        ran = await data(client, "run_tests", targets=["test_calc.py::test_add"])
        [cause] = ran["causes"]
        assert (ran["failed"], cause["suspects"][0], "-1 == 5" in cause["evidence"]) == (1, "calc.py:1 add", True)

        fixed = await data(client, "fix", targets="test_calc.py::test_add", hint=None)
        assert (fixed["ending"], "+    return a + b" in fixed["diff"]) == ("fixed", True)

        judged = await client.call_tool("verify", {"wait": DEADLINE}, progress_callback=report)
        assert judged.structured_content["tests"]["broken"] == ["test_calc.py::test_double"]
        assert text(judged).startswith("Rejected: 1 test broken") and not judged.is_error
        assert any("Running the tests" in str(it) for it in reports)

    serve(calc, session, "--model", calc.cassette(reply(FIX_CALC)), mode=mode)


def test_a_bad_call_says_what_to_do_and_the_server_goes_on(calc):
    async def session(client: Client) -> None:
        calls: list[tuple[str, Json, str]] = [
            ("verify", {"allow": "edit_tests"}, "takes no `allow`"),
            ("fix", {"model": "builtin"}, "takes no `model`"),
            ("verify", {"base": "nowhere"}, "is no commit"),
            ("verify", {"folder": ".."}, "is outside"),
            ("verify", {"wait": "long"}, "wait: invalid type"),
            ("run_tests", {"targets": ["missing.py"]}, "missing.py"),
            ("run_tests", {"run": "unknown"}, "leave `run` out"),
            ("fix", {"cancel": True}, "needs the `run`"),
        ]
        for tool, arguments, said in calls:
            result = await client.call_tool(tool, {"wait": DEADLINE} | arguments)
            assert result.is_error and said in text(result), text(result)
        with pytest.raises(MCPError, match="run_tests, fix, verify"):
            await client.call_tool("apply")
        assert (await data(client, "fix"))["diff"] == "", "nobody has allowed the model to change the test"

    rewrite = call("edit", path="test_calc.py", old="== 5", new="== -1")
    serve(calc, session, "--model", calc.cassette(reply(rewrite), reply(finish())))


def test_a_long_call_can_be_waited_for_again_or_ended_in_three_ways(calc):
    started, gate = calc.base / "started", calc.base / "gate"
    waits = f"""
        import os, time

        def test_waits():
            open({str(started)!r}, "w").write(str(os.getpid()))
            while not os.path.exists({str(gate)!r}):
                time.sleep(0.05)
    """
    calc.write({"test_waits.py": waits})
    calc.configure(f"sandbox = false\ntest_timeout = {2 * int(DEADLINE)}")
    left_running = []

    async def next_process() -> int:
        pid = await asyncio.to_thread(wait_until, lambda: started.exists() and started.read_text(), "the test to start")
        started.unlink()
        return int(pid)

    async def session(client: Client) -> None:
        waiting = asyncio.create_task(client.call_tool("verify", {"wait": DEADLINE}))
        pid = await next_process()
        waiting.cancel()
        await asyncio.to_thread(wait_until, lambda: not is_running(pid), "the end of a cancelled call")

        run, pid = (await data(client, "fix", wait=0))["run"], await next_process()
        assert (await data(client, "fix", run=run, cancel=True))["ending"] == "cancelled"
        await asyncio.to_thread(wait_until, lambda: not is_running(pid), "the end of a cancelled run")

        run, _ = (await data(client, "verify", wait=0))["run"], await next_process()
        assert (await data(client, "verify", run=run, wait=0))["running"]
        gate.touch()
        assert (await data(client, "verify", run=run))["tests"]["added"] == ["test_waits.py::test_waits"]

        gate.unlink()
        started.unlink(missing_ok=True)
        await data(client, "run_tests", wait=0)
        left_running.append(await next_process())

    serve(calc, session)
    wait_until(lambda: not is_running(left_running[0]), "the end of a run whose client has gone")
