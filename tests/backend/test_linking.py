import gc
import weakref

import numpy as np
import pytest

from gpuants.backend.jit import cpu_kernel, inline


@inline
def halves(values, cut):
    return values[:cut], values[cut:]


@inline(allocates=True)
def doubled(values):
    result = np.empty(len(values))
    for i in range(len(values)):
        result[i] = 2 * values[i]
    return result


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


def test_a_helper_is_compiled_once_for_all_constants_and_its_views_are_counted():
    @cpu_kernel
    def twin(values):
        return halves(values, 1)[1], halves(doubled(values), 2)[1]

    values = np.arange(4.0)
    view, made = twin(values)
    assert len(halves.overloads) == 1
    alive = weakref.ref(values)
    del values
    gc.collect()
    assert alive() is not None and view.tolist() == [1, 2, 3] and made.tolist() == [4, 6]
    del view
    assert alive() is None


def test_a_twin_that_frees_nothing_may_not_take_a_new_array():
    @cpu_kernel(allocates=False)
    def twin(values):
        return doubled(values)[0]

    with pytest.raises(TypeError, match="never free"):
        twin(np.ones(2))
