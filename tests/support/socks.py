"""A SOCKS5 proxy on loopback that leads every connection to one mock."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def socks_proxy(target_url: str) -> Iterator[tuple[str, list[str]]]:
    """Gives the proxy's address, and the hosts that it has been asked for."""
    hosts: list[str] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            client = self.request
            client.recv(100)
            client.sendall(b"\x05\x00")  # no authentication
            hosts.append(client.recv(300)[5:-2].decode())
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))  # connected
            with socket.create_connection(("127.0.0.1", int(target_url.rsplit(":", 1)[1]))) as target:
                while data := (source := select.select([client, target], [], [])[0][0]).recv(65536):
                    (target if source is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"socks5h://127.0.0.1:{server.server_address[1]}", hosts
        finally:
            server.shutdown()
