import pytest

from runs.status.step_budget import find_step_budget


@pytest.mark.parametrize(
    ("values", "step_key", "budget"),
    [
        ({"training.num_iterations": 3000, "mcts.iterations": 50}, "iteration", 3000),
        ({"train.total_timesteps": 1e8}, "global_step", 1e8),
        ({"max_epochs": 90, "max_steps": 500}, "trainer/epoch", 90),
        ({"max_epochs": 90}, "step", None),
        ({"env.max_steps": 200}, "step", None),
        ({"max_steps": -1}, "step", None),
        ({"max_steps": True}, "step", None),
        ({"max_steps": float("inf")}, "step", None),
        ({"max_steps": 500}, "", None),
    ],
)
def test_a_budget_counts_only_in_the_logs_own_unit(values, step_key, budget):
    assert find_step_budget(values, step_key) == budget
