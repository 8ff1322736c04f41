import numpy as np

from gpuants.study.store import Store


def test_a_batch_with_any_byte_changed_is_read_right_or_called_damaged(tmp_path):
    saved = Store(tmp_path)
    saved.folder.mkdir()
    record = {"key": "a", "source": "", "values": {"cost": 1.5}}
    saved.save([record], labels=[np.arange(5)], history=[np.ones(2)])
    (path,) = saved.folder.iterdir()
    whole, n_damaged = path.read_bytes(), 0
    for position in range(0, len(whole), 2):
        content = bytearray(whole)
        content[position] ^= 1
        path.write_bytes(content)
        store = Store(tmp_path)
        store.refresh()
        if store.damaged:
            assert (store.damaged, store.records) == ([path], {})
            n_damaged += 1
        else:
            assert store.records == {"a": record}
            assert store.array("a", "labels").tolist() == [0, 1, 2, 3, 4]
            assert store.array("a", "history").tolist() == [1, 1]
    assert n_damaged > len(whole) // 4
