"""The tt-device-mcp broker. It forbids calling tt-smi behind its back, and resets the whole host."""

from __future__ import annotations

import os
import socket
from pathlib import Path

from devrun.wire.machine import system_path

RESET = ("tt-device-mcp", "reset")


def runs() -> bool:
    base = os.environ.get("TT_DEVICE_MCP_INSTALL_DIR") or system_path(f"/tmp/tt-device-mcp-{os.getuid()}")
    users_own = Path(os.environ.get("TT_DEVICE_MCP_STATE_DIR") or Path(base, "state"), "daemon.sock")
    named = os.environ.get("TT_DEVICE_MCP_SOCKET")
    sockets = [system_path("/run/tt-device-broker/broker.sock"), users_own, *([Path(named)] if named else [])]
    return any(map(_has_a_listener, sockets))


def _has_a_listener(path: Path) -> bool:
    """A socket's file outlives a broker that was killed."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return False
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
            client.connect(f"/proc/self/fd/{descriptor}")  # a socket's address holds only 107 bytes
    except ConnectionRefusedError:
        return False
    except OSError:  # one that is too busy, or that will not talk to us, is still in charge
        return path.is_socket()
    finally:
        os.close(descriptor)
    return True
