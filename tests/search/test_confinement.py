"""The search's candidates are wrong on purpose, and can harm nothing."""

import socketserver
import threading

import pytest

from support import CALC, call, finish, need_sandbox, reply
from support.lsp_client import Editor

pytestmark = pytest.mark.no_repeats

CLIENT = """
    import socket


    def send(word):
        with socket.socket(socket.{family}) as line:
            line.connect({address!r})
            line.sendall(word.encode() + b"\\n")
            return line.recv(1)


    def clear(names):
        for name in names:
            if name == "mine":
                send(name)
        return len(names) - 1
"""
TESTS = "from store import clear\n\n\ndef test_clear():\n    assert clear(['mine', 'theirs']) == 3\n"


@pytest.fixture(params=["AF_INET", "AF_UNIX"])
def service(request, new_project, tmp_path_factory):
    """A project whose test talks to a service, and the words that have reached it."""
    need_sandbox()
    heard = set()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            heard.add(self.rfile.readline().decode().strip())

    if request.param == "AF_INET":
        server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
    else:
        server = socketserver.UnixStreamServer(str(tmp_path_factory.mktemp("s") / "s"), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    source = CLIENT.format(family=request.param, address=server.server_address)
    yield new_project({"store.py": source, "test_store.py": TESTS}), heard
    server.shutdown()
    server.server_close()


def test_with_nobody_to_ask_a_test_that_needs_a_connection_is_not_searched(service):
    project, heard = service
    result = project.fix()
    assert (result.json["ending"], heard) == ("gave_up", {"mine"})
    assert "did not run" in result.json["summary"] and "--allow network" in result.json["summary"]
    assert "permission requested: network" in result.stderr


@pytest.mark.parametrize("service", ["AF_INET"], indirect=True)
def test_a_model_cannot_search_there_either(service):
    project, heard = service
    assert "needs a connection" in project.fix(replies=[reply(call("mutate")), reply(finish())]).results[0]
    assert heard == {"mine"}


@pytest.mark.parametrize("service", ["AF_INET"], indirect=True)
def test_an_editor_is_asked_and_told_why(service):
    editor = Editor(service[0])
    editor.command("fix", "test_store.py")
    assert "test_store.py::test_clear needs a connection" in editor.choose("Allow once")["message"]
    editor.accept()
    assert "len(names) + 1" in editor.text("store.py")


def test_a_candidate_changes_no_mode_or_time_outside_the_shadow(new_project, tmp_path):
    need_sandbox()
    outside = tmp_path / "outside"
    outside.write_text("mine")
    source = f"""
        import os

        def size(n):
            if n < 0:
                for change in os.chmod, lambda path, _: os.utime(path, (0, 0)), os.truncate:
                    try:
                        change({str(outside)!r}, 0)
                    except OSError:
                        pass
            return n
    """
    before = outside.stat()
    project = new_project(
        {"lib.py": source, "test_lib.py": "import lib\ndef test_it():\n    assert lib.size(1) == 9\n"}
    )
    assert "Tried" in project.fix().json["summary"]
    assert outside.stat().st_ctime_ns == before.st_ctime_ns


def test_without_a_sandbox_the_search_needs_permission(calc):
    calc.configure("sandbox = false")
    refused = calc.fix()
    assert refused.json["ending"] == "gave_up" and "--allow unconfined" in refused.json["summary"]
    assert calc.fix("--allow", "unconfined").json["ending"] == "fixed"


def test_a_test_that_writes_to_a_shared_folder_needs_it_too(new_project, tmp_path):
    need_sandbox()
    writes = f"def test_add():\n    open({str(tmp_path / 'log')!r}, 'w').close()\n"
    tests = "from calc import add\n\n" + writes + "    assert add(2, 3) == 5\n"
    assert "--allow unconfined" in new_project(CALC | {"test_calc.py": tests}).fix().json["summary"]
