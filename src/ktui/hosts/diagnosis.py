"""Says why a worker did not start."""

import re

from ktui.hosts.route import NO_PYTHON_STATUS, Route
from ktui.model.errors import UnavailableError
from ktui.worker.core.bootstrap import NO_INPUT_STATUS
from ktui.worker.core.processes import describe_exit

_SSH_FAILED = 255
_QUOTED_LINES = 6

_CHECK_NAME = "Check the name, or add it to ~/.ssh/config."
_CHECK_NETWORK = "Check that the host is up, and your network or VPN."
_REFUSALS = (
    (
        "REMOTE HOST IDENTIFICATION HAS CHANGED",
        "The host key of {host} has changed.",
        "Ask its administrator whether that is expected before you remove the old key with `ssh-keygen -R`.",
    ),
    ("Host key verification failed", "The host key of {host} is not trusted.", "Check it with `ssh {to}`."),
    (
        r"Permission denied( \(|, please)|Too many authentication failures",
        "{host} refused the login.",
        "Check the user name and the key; `ssh -v {to}` shows what was tried.",
    ),
)
_NETWORK_FAULTS = (
    ("Could not resolve hostname", "The name {host} is not known.", _CHECK_NAME),
    ("Connection refused", "{host} refused the connection.", "Check the port, and that sshd runs there."),
    ("timed out|No route to host|Network is unreachable", "{host} cannot be reached.", _CHECK_NETWORK),
)


class LoginError(UnavailableError):
    """Trying again unasked would not help, and might lock the account."""


def diagnose(host: str, route: Route, status: int, stderr: str, stdout: str) -> UnavailableError:
    said = quote(stderr) or quote(stdout)
    if status == _SSH_FAILED and route.destination:
        for table, error in ((_REFUSALS, LoginError), (_NETWORK_FAULTS, UnavailableError)):
            for pattern, cause, next_step in table:
                if re.search(pattern, stderr):
                    return error(cause.format(host=host) + said, next_step.format(to=route.destination))
        return UnavailableError(f"ssh could not connect to {host}.{said}", f"Try `ssh {route.destination}`.")
    if status == NO_PYTHON_STATUS:
        old = dict.fromkeys(re.findall(r"[^\n]* is Python \d+\.\d+$", stderr, re.MULTILINE))
        return UnavailableError(
            f"The Python on {host} is too old: {'; '.join(old)}." if old else f"{host} has no Python.{said}",
            f"ktui needs 3.10 or newer. If it has one, set `python` under [hosts.{host}] in the config.",
            ("PATH", "/usr/bin", "/usr/local/bin", "conda", "pyenv", "~/.venv"),
        )
    if status == NO_INPUT_STATUS:
        return UnavailableError(f"ktui's input did not reach Python on {host}.{said}", stdin_advice(route))
    if re.search(r'File "<string>", line 1, in <module>\n(ValueError|zlib\.error)', stderr):
        return UnavailableError(f"Only part of ktui's input reached Python on {host}.", stdin_advice(route))
    if route.launcher:
        cause = f"The launcher of {host}, {route.launcher[0]}, {describe_exit(status)}.{said}"
        return UnavailableError(cause, f"Check `launcher` under [hosts.{host}] in the config.")
    cause = f"The worker on {host} did not start: it {describe_exit(status)}.{said}"
    return UnavailableError(cause, stdin_advice(route) if route.destination else "")


def stdin_advice(route: Route) -> str:
    if route.launcher:
        return "The launcher must pass stdin on, as `docker exec -i` and `conda run --no-capture-output` do."
    return "The login shell must run a command, and its start-up files must not read stdin."


def quote(output: str) -> str:
    """Its last lines, to follow a sentence."""
    lines = [line.strip()[:300] for line in output.splitlines() if line.strip("@ \t")]
    return "".join(f"\n  {line}" for line in lines[-_QUOTED_LINES:])
