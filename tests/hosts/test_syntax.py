import gc
import time
from concurrent.futures import ThreadPoolExecutor

from ktui.worker.jobs import syntax


def test_threads_parse_side_by_side_while_collections_switch_between_them():
    source = "x = [[f(a + 1) for a in b] for b in c]\n" * 200

    def nested(depth):
        return nested(depth - 1) if depth else [len(syntax.parse(source).body) for _ in range(3)]

    def switch(*_):
        time.sleep(0.0002)

    thresholds = gc.get_threshold()
    gc.set_threshold(700, 10**6, 10**6)
    gc.callbacks.append(switch)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(nested, range(4))) == [[200] * 3] * 4
    finally:
        gc.callbacks.remove(switch)
        gc.set_threshold(*thresholds)
