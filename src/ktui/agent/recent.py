"""Keeps the last few results, so that the next page of an answer costs nothing."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], is_fresh: Callable[[T], bool] = lambda _: True) -> T:
        value = self._values.get(key)
        if value is None or not is_fresh(value):
            value = make()
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
        return value
