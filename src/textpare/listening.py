"""What both of our servers need in order to listen: an address, and the token that keeps others out."""

import os
import socket
from hmac import compare_digest

from textpare.errors import TextpareError, first_line, require

TOKEN_VARIABLE = "TEXTPARE_TOKEN"
_MAX_PORT = 65535


def bearer_token() -> str:
    """Return the token that requests must bring, or "" if they need none."""
    value = os.environ.get(TOKEN_VARIABLE, "")
    token = value.strip()
    require(token or not value, f"{TOKEN_VARIABLE} holds only spaces. Give it a token, or unset it.")
    require(token.isprintable(), f"{TOKEN_VARIABLE} holds a line break, or a character that no header can carry.")
    return token


def brings_token(authorization: str, token: str) -> bool:
    """Return whether a request's Authorization header has this bearer token."""
    scheme, _, sent_token = authorization.partition(" ")
    # Headers are decoded as Latin-1. That is right for Python's clients and browsers, while curl sends UTF-8.
    sent_token = sent_token.strip(" \t")
    readings = (sent_token.encode(), sent_token.encode("latin-1"))
    return scheme.lower() == "bearer" and any(compare_digest(reading, token.encode()) for reading in readings)


def check_port(port: int) -> None:
    require(0 <= port <= _MAX_PORT, f"--port must be from 0 to {_MAX_PORT}.")


def free_address(host: str, port: int) -> tuple[str, int]:
    """Return the IP address and the port to listen on. The port 0 becomes a free one.

    They are bound for a moment, so that a mistake shows before the long work.
    """
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(candidates)  # IPv4 sorts first, if the host has both
        with socket.socket(family) as test_socket:
            test_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            test_socket.bind(address)
            return test_socket.getsockname()[:2]
    except (OSError, UnicodeError) as error:
        raise TextpareError(
            f"Cannot listen on {host}:{port} ({first_line(error)}). Choose another --host or --port."
        ) from error


def listen(address: str, port: int) -> socket.socket:
    return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)


def url_of(address: str, port: int) -> str:
    is_ipv6 = ":" in address
    return f"http://[{address}]:{port}" if is_ipv6 else f"http://{address}:{port}"
