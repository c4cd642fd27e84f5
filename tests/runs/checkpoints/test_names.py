import pytest

from runs.checkpoints.names import Counters, checkpoint_of_file, counters_in
from runs.series.direction import better_direction


@pytest.mark.parametrize(
    ("name", "counters"),
    [
        ("epoch=3-step=500.ckpt", Counters(step=500, epoch=3)),
        ("epoch=03-val_loss=0.25.ckpt", Counters(epoch=3)),
        ("model_iter_2400.pt", Counters(iteration=2400)),
        ("iter_0000500.pth", Counters(iteration=500)),
        ("rl_model_50000_steps.zip", Counters(step=50000)),
        ("ppo_v2_step_100.pt", Counters(step=100)),
        ("model_3_epoch_7.pt", Counters(epoch=7)),
        ("global_step1200.pt", Counters(step=1200)),
        ("step-10k.safetensors", Counters(step=10000)),
        ("ep1-ba500-rank0.pt", Counters(step=500, epoch=1)),
        ("epoch10.pt", Counters(epoch=10)),
        ("Checkpoint_Epoch_4.PTH.tar", Counters(epoch=4)),
        ("weights.03-0.52.h5", Counters(number=3)),
        ("model.ckpt-500.index", Counters(number=500)),
        ("model_0004999.pth", Counters(number=4999)),
        ("checkpoint_500", Counters(number=500)),
        ("checkpoint-20.json", Counters(number=20)),
        ("last.pt", Counters()),
        ("last-v1.ckpt", Counters()),
        ("best_model.zip", Counters()),
        ("model.keras", Counters()),
        ("best_resnet50.pt", Counters()),
        ("model_seed_42.pt", Counters()),
        ("model_0.93.pt", Counters()),
        ("checkpoint_3_5000.pt", Counters()),
        ("vit_16_best.pt", Counters()),
    ],
)
def test_a_checkpoints_name_gives_only_the_counters_that_it_states(name, counters):
    assert checkpoint_of_file(name, in_holder=False)
    assert counters_in(name) == counters


@pytest.mark.parametrize(
    "name",
    [
        *(
            "optimizer.pt",
            "rng_state.pth",
            "training_args.bin",
            "rl_model_replay_buffer_5_steps.pkl",
        ),
        *("model.pt.tmp", ".model.pt", "checkpoint", "checkpoint.py", "model.py", "train.bin"),
        *("model.safetensors.index.json", "meta_000500.json", "checkpoint_5.log"),
    ],
)
def test_what_lies_beside_checkpoints_is_none(name):
    assert checkpoint_of_file(name, in_holder=True) is None


@pytest.mark.parametrize("name", ["yolov8n.pt", "0005000.pt", "data.h5"])
def test_a_file_with_no_telling_name_counts_only_in_a_folder_for_checkpoints(name):
    assert checkpoint_of_file(name, in_holder=False) is None
    assert checkpoint_of_file(name, in_holder=True) == name


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("min", ["loss", "eval/val_loss", "top1_error", "reward_model/loss", "train/PPL"]),
        ("max", ["rollout/ep_rew_mean", "val_acc", "metrics/mAP50(B)", "episodic_return"]),
        (None, ["total", "lr", "reward_std", "loss_scale", "entropy", "win_loss_ratio"]),
    ],
)
def test_a_metrics_name_says_which_way_is_better_or_says_nothing(direction, names):
    assert [better_direction(name) for name in names] == [direction] * len(names)
