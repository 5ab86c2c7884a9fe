"""The channel between the supervisor and a nursery.

Records have one size, so that a stream socket (macOS has no other that tells of a closed peer) keeps each
with its descriptors.
"""

import json
import os
import socket
from collections.abc import Sequence
from typing import Any

_RECORD_BYTES = 512


def send(channel: socket.socket, record: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
    data = json.dumps(record).encode().ljust(_RECORD_BYTES)
    assert len(data) == _RECORD_BYTES
    sent = socket.send_fds(channel, [data], descriptors) if descriptors else 0
    if sent < len(data):
        channel.sendall(data[sent:])


def receive(channel: socket.socket) -> tuple[dict[str, Any] | None, list[int]]:
    """`None` once the other side is gone."""
    data, descriptors = b"", []
    while len(data) < _RECORD_BYTES:
        try:
            part, passed, _, _ = socket.recv_fds(channel, _RECORD_BYTES - len(data), 2)
        except OSError:
            part, passed = b"", []
        if not part:
            return None, []
        data += part
        descriptors += passed
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return json.loads(data), descriptors
