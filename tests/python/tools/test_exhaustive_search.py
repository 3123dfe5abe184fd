import numpy as np
import pytest
from tilewright import cutile as ct


@ct.kernel
def fill(x, size: ct.Constant[int]):
    ct.store(x, ct.bid(0), ct.full(size, size, ct.int32))


def searched(settings, **options):
    """Each setting is a tile size and an occupancy."""
    x = np.zeros(64, np.int32)
    return ct.tune.exhaustive_search(
        settings,
        None,
        lambda setting: (ct.cdiv(64, setting[0]),),
        fill,
        lambda setting: (x, setting[0]),
        lambda setting: {"occupancy": setting[1]},
        quiet=True,
        **options,
    )


def test_settings_that_differ_only_in_hints_share_a_measurement():
    result = searched([(16, 1), (3, 1), (16, 2), (16, 99)])
    first, second = result.successes
    assert (first.config, second.config) == ((16, 1), (16, 2))
    assert (first.mean_us, first.num_samples) == (second.mean_us, second.num_samples)
    failures = [failure[:2] for failure in result.failures]
    assert failures == [((3, 1), ct.TileTypeError), ((16, 99), ValueError)]


def test_spent_budget_still_gives_a_setting_that_works():
    result = searched([(3, 1), (8, 1), (16, 1), (32, 1)], budget_sec=0)
    assert result.best.config == (8, 1)
    assert list(result.untried) == [(16, 1), (32, 1)]


def test_a_launch_that_hangs_is_stopped_and_the_search_goes_on(target):
    @ct.kernel
    def wait(flag):
        while ct.atomic_add(flag, 0, 0) == 0:
            pass

    result = ct.tune.exhaustive_search(
        [1, 0, 2],
        None,
        lambda _: (4,),
        wait,
        lambda flag: (np.int32([flag]),),
        quiet=True,
        single_run_timeout_sec=1,
    )
    assert [failure[:2] for failure in result.failures] == [(0, TimeoutError)]
    assert [success.config for success in result.successes] == [1, 2]


def test_compiler_timeout_holds_only_inside_its_block(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_TARGET", "cpu")
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    kernel, x = fill.replace_hints(), np.zeros(4, np.int32)
    with ct.compiler_timeout(1e-6), pytest.raises(ct.TileCompilerTimeoutError):
        ct.launch(None, (1,), kernel, (x, 4))
    ct.launch(None, (1,), kernel, (x, 4))
    assert x.tolist() == [4] * 4
