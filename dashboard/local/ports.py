"""TCP ports on this machine."""

import errno
import socket

from runs.errors import TailboardError


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def answers(port: int, address: str | None = "127.0.0.1") -> bool:
    try:
        socket.create_connection((address, port), timeout=5).close()
    except OSError:
        return False
    return True


def claim(address: str, port: int) -> socket.socket:
    """Bind the port, so that a taken one is found before anything starts. It does not listen."""
    try:
        family, kind, _, _, socket_address = socket.getaddrinfo(
            address, port, type=socket.SOCK_STREAM
        )[0]
        claimed = socket.socket(family, kind)
        claimed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        claimed.bind(socket_address)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise TailboardError(f"Port {port} is in use: choose another with --port.") from error
        raise TailboardError(f"Cannot listen on {address} port {port}: {error}.") from error
    return claimed


def url_of(listener: socket.socket) -> str:
    """Where this machine reaches a bound socket."""
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
