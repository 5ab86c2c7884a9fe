"""Run by ssh with a question as its argument: passes it to ktui and prints the answer."""

import json
import os
import socket
import sys


def main() -> int:
    question = [" ".join(sys.argv[1:]), os.environ.get("SSH_ASKPASS_PROMPT", "")]
    try:
        with socket.socket(socket.AF_UNIX) as channel:
            channel.connect(os.environ["KTUI_ASKPASS_SOCKET"])
            channel.sendall(json.dumps(question).encode() + b"\n")
            answer = json.loads(channel.makefile("rb").read())
    except (OSError, ValueError):
        return 1
    if answer is None:
        return 1
    sys.stdout.buffer.write(os.fsencode(answer) + b"\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
