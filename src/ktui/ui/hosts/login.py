"""Asks a login's questions in a dialog."""

import queue
import threading

from textual.screen import Screen

from ktui.model.hosts import Prompt
from ktui.model.task import Task
from ktui.ui.dialogs.questions import Field, confirm, fill_in
from ktui.ui.shell.frame import AppFrame

# Two hosts that log in at once must not swap dialogs under a half-typed password.
_one_at_a_time = threading.Lock()


def ask_in_dialog(app: AppFrame, prompt: Prompt, task: Task) -> str | None:
    """Blocks, so it is not for the UI thread. The dialog goes if `task` is cancelled."""
    answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    shown: list[Screen[object]] = []

    def show() -> None:
        title = f"Log in to {prompt.host}"
        if prompt.kind == "confirm":
            question = prompt.text.replace(" (yes/no/[fingerprint])", "")
            confirm(app, title, question, lambda: answers.put("yes"), lambda: answers.put(None))
        else:
            fields = [Field("", secret=True)]
            fill_in(
                app,
                title,
                fields,
                lambda typed: answers.put(typed[0]),
                prompt.text,
                lambda: answers.put(None),
            )
        shown.append(app.screen)

    def withdraw() -> None:
        if app.screen in shown:
            app.pop_screen()

    while not _one_at_a_time.acquire(timeout=0.1):
        task.check()
    try:
        if not app.call_later(show):
            return None
        with task.stopping_with(lambda: answers.put(None)):
            return answers.get()
    finally:
        app.call_later(withdraw)
        _one_at_a_time.release()
