"""Real files from public training projects."""

import pytest

from configsync.comparison.plan import plan_values
from configsync.formats import value_of
from tests.support.configs import compared, drift, pushed, sides


@pytest.fixture
def text(shared_data):
    return lambda name: (shared_data / "configs" / name).read_bytes().decode()


@pytest.fixture
def every_file(shared_data, text):
    paths = sorted((shared_data / "configs").iterdir())
    assert paths
    return [(text(path.name), path.suffix[1:]) for path in paths]


def test_every_file_is_in_sync_with_itself_and_planned_byte_for_byte(every_file):
    for content, kind in every_file:
        assert drift(content, content, kind=kind) == []
        assert pushed(content, content, kind=kind, prune=True) == content


def test_no_ordinary_setting_is_taken_for_a_secret(every_file):
    for content, kind in every_file:
        assert sides(content, content, kind=kind)[1].secret_keys == set()


def test_every_number_can_be_changed_with_no_line_added_or_lost(every_file):
    for content, kind in every_file:
        _, live, rules = sides(content, content, kind=kind)
        numbers = {key: value_of(424242) for key, s in live.settings.items() if s.value.is_number}

        result = plan_values(numbers, live, rules).data.decode()

        for old, new in zip(content.splitlines(), result.splitlines(), strict=True):
            assert old == new or "424242" in new


@pytest.mark.parametrize("name", ["acereason", "multi"])
def test_prime_rl_needs_its_alias_and_the_diff_suggests_it(text, name):
    pair = text(f"primerl_{name}_after.toml"), text(f"primerl_{name}_before.toml")

    assert compared(*pair, kind="toml").suggested_aliases == {"rollouts_per_example": "group_size"}
    assert drift(*pair, '[aliases]\nrollouts_per_example = "group_size"', "toml") == []


def test_rllib_matches_its_dump_under_a_subtree(text):
    rules = 'repo_subtree = "halfcheetah-pybullet-sac.config"\nlive_only = "ignore"'

    found = compared(text("rllib_sac.yaml"), text("rllib_sac_params.json"), rules, "yaml json")

    assert (found.state, found.compared, found.skipped) == ("in_sync", 23, 2)


def test_pufferlibs_breakout_layers_over_its_default(text):
    default, breakout = text("puffer_default_2024.ini"), text("puffer_breakout_2024.ini")

    merged = pushed([default, breakout], default, kind="ini")

    assert "total_timesteps = 100_000_000\nlearning_rate = 2.5e-4\nanneal_lr = False\n" in merged
    assert "[env]\nnum_envs = 4096\n" in merged
    assert drift([default, breakout], merged, kind="ini") == []


def test_the_timm_pair_differs_in_four_keys(text):
    changes = drift(text("timm_args_100.yaml"), text("timm_args_200.yaml"))

    assert [change[0] for change in changes] == ["epochs", "experiment", "lr", "min_lr"]
