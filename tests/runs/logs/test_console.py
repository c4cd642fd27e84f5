"""The files in `console/` have one shape each. Those named for a library are its real output."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.logs import readability
from runs.logs.formats.console.state import State

FOLDER = Path(__file__).parent / "console"
FILES = {path.stem: path.read_bytes() for path in sorted(FOLDER.glob("*.log"))}

# For each file: its step key, and every series as its points, each a step and a value.
EXPECTED = {
    "pairs": (
        "iter",
        {
            "val loss": [(0, 4.5), (2, 3.5)],
            "loss": [(1, 3.1), (2, 3.2)],
            "time": [(1, 81.5), (2, 82.5)],
            "lm head norm": [(1, 1.25), (2, 2.25)],
            "lr": [(1, 0.1), (2, 0.01)],
        },
    ),
    "wrapped_numbers": ("step", {"loss": [(1, 0.1), (2, 0.2)], "reward": [(1, 1.5), (2, 2.5)]}),
    "block_step_first": (
        "Learning iteration",
        {"Critic loss": [(1, 0.1), (2, 0.2)], "Mean episode length": [(1, 10), (2, 20)]},
    ),
    "block_step_inside": (
        "step",
        {"loss": [(10, 0.1), (20, 0.2)], "entropy": [(10, 1.5), (20, 2.5)]},
    ),
    "block_step_last": (
        "timesteps_total",
        {
            "mean_reward": [(100, 1.5), (200, 2.5), (300, 3.5)],
            "policy_loss": [(100, -0.1), (200, -0.2), (300, -0.3)],
        },
    ),
    "box": (
        "time/total_timesteps",
        {
            "rollout/ep_rew_mean": [(100, 1.5), (200, 2.5)],
            "train/loss": [(100, 0.1), (200, 0.2)],
            "episode_reward": [(200, 2.75)],
        },
    ),
    "columns": ("epoch", {"train_loss": [(1, 0.1), (2, 0.2)], "valid_acc": [(1, 0.91), (2, 0.92)]}),
    "columns_with_bar": (
        "Epoch",
        {
            "GPU_mem": [(1, 1.5), (2, 1.5)],
            "box_loss": [(1, 0.1), (2, 0.2)],
            "Instances": [(1, 12), (2, 12)],
            "Instances (no step)": [(1, 40), (2, 40)],
            "Box(P)": [(1, 0.15), (2, 0.25)],
            "mAP50": [(1, 0.17), (2, 0.27)],
        },
    ),
    "dicts_and_bar": ("step", {"loss": [(2, 0.1), (4, 0.2)], "grad_norm": [(2, 1.5), (4, 2.5)]}),
    "train_and_test": (
        "step",
        {
            "Loss": [(0, 1.0), (5, 1.5), (10, 2.0), (15, 2.5)],
            "Test Loss": [(5, 1.25), (15, 2.25)],
            "Test Loss (no step)": [(5, 1.75), (15, 2.75)],
        },
    ),
    "epoch_means": (
        "step",
        {"loss": [(1, 1.1), (2, 1.2), (3, 2.1), (4, 2.2)], "loss (epoch)": [(2, 1.75), (4, 2.75)]},
    ),
    "ranks": (
        "step",
        {"loss": [(1, 0.1), (2, 0.2), (3, 0.3)], "loss (rank 1)": [(1, 1.1), (2, 1.2), (3, 1.3)]},
    ),
    "boosting": ("step", {"valid's rmse": [(10, 0.1), (20, 0.2), (30, 0.3)]}),
    "qualified_names": (
        "Epoch",
        {
            "loss": [(1, 0.1), (2, 0.2)],
            "Average Precision (AP) @[ IoU=0.50 | area= all ]": [(1, 0.15), (2, 0.25)],
            "quiz accuracy": [(1, 0.25), (2, 0.5)],
        },
    ),
    "late_warning": ("iter", {"loss": [(1, 0.1), (2, 0.2)]}),
    "noise": ("iter", {"loss": [(1, 0.1), (2, 0.2)], "lr": [(1, 0.01), (2, 0.02)]}),
}
# For a library's output: its step key, and the steps of every series.
BATCHES, EPOCH_ENDS = list(range(1, 13)), [4, 8, 12]
EXPECTED_STEPS = {
    "tqdm": (
        "step",
        {
            "loss": list(range(8)),
            **{name: [4, 8] for name in ["Validating loss", "train_loss", "val_loss"]},
        },
    ),
    "lightning": (
        "step",
        {
            "train_loss_step": BATCHES,
            **dict.fromkeys(["val_loss", "train_loss_epoch"], EPOCH_ENDS),
            "test_loss": [12],
        },
    ),
    "keras": (
        "step",
        {
            **dict.fromkeys(["loss", "accuracy"], BATCHES),
            **dict.fromkeys(["val_loss", "val_accuracy"], EPOCH_ENDS),
            **{name: [12, 12] for name in ["loss (other loop)", "accuracy (other loop)"]},
        },
    ),
    "keras_by_epoch": (
        "Epoch",
        {
            **{name: [1, 2, 3] for name in ["loss", "accuracy", "val_loss", "val_accuracy"]},
            **{name: [3] for name in ["loss (other loop)", "accuracy (other loop)"]},
        },
    ),
}


def series(log):
    keys, found = log.cursor.keys, {}
    for row in log.rows:
        for name in row.keys() - {keys.step, keys.epoch, keys.time}:
            found.setdefault(name, []).append((row.get(keys.step), row[name]))
    return found


def test_every_file_has_its_expected_rows():
    assert FILES.keys() == EXPECTED.keys() | EXPECTED_STEPS.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_shape_gives_its_series_and_no_others(read, name):
    log = read(FILES[name])

    assert (log.cursor.keys.step, series(log)) == EXPECTED[name]
    assert (log.cursor.layout.format, log.problems) == ("text", [])
    assert readability.doubt_about(log.cursor) == ""


@pytest.mark.parametrize("name", EXPECTED_STEPS)
def test_a_redrawn_bar_gives_one_row_for_each_count(read, name):
    log = read(FILES[name])

    steps = {name: [step for step, _ in points] for name, points in series(log).items()}
    assert (log.cursor.keys.step, steps) == EXPECTED_STEPS[name]


def test_the_last_drawing_at_a_count_has_its_value(read):
    assert series(read(FILES["tqdm"]))["loss"][1:4] == [(1, 0.2), (2, 0.167), (3, 0.143)]


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_rows(read, name, encoding):
    saved = FILES[name].decode().replace("\n", "\r\n").encode(encoding)

    assert read(saved).rows == read(FILES[name]).rows


def test_what_is_printed_before_training_gives_no_rows_by_itself(read):
    assert read(FILES["noise"].partition(b"iter 1/50")[0]).rows == []


def test_a_row_may_carry_many_words_beside_its_numbers(read):
    line = "Training model step={0} loss=0.{0} optimizer=adam device=cuda run=a tag=b\n"
    data = (line.format(1) + line.format(2)).replace("Training model ", "", 1).encode()

    assert read(data).rows == [{"step": 1, "loss": 0.1}, {"step": 2, "loss": 0.2}]


@pytest.mark.parametrize(
    ("name", "budget", "seconds_left"),
    [
        ("dicts_and_bar", 100, 90),
        ("noise", 50, None),
        ("columns_with_bar", 9, None),
        ("tqdm", 8, None),
        # Its bar counts one epoch, and nothing says how many there are.
        ("lightning", None, None),
        ("train_and_test", None, None),
    ],
)
def test_counters_give_the_budget_only_if_they_span_the_run(read, name, budget, seconds_left):
    state = State.from_json(read(FILES[name]).cursor.console)

    assert (state.budget, state.seconds_left) == (budget, seconds_left)


@pytest.mark.parametrize(
    "line", ['{{"step": {}, "rank": {}, "loss": {}}}', "{},{},{}", "step={} rank={} loss={}"]
)
def test_a_rank_column_gives_each_rank_its_series_in_any_format(read, line):
    rows = [(step, rank, step + rank / 2) for rank in (0, 1) for step in (1, 2)]
    header = "step,rank,loss\n" if line == "{},{},{}" else ""
    data = (header + "".join(line.format(*row) + "\n" for row in rows)).encode()

    for log in (read(data), read(data, cuts=range(len(data)))):
        assert series(log)["loss"] == [(1, 1), (2, 2)]
        assert series(log)["loss (rank 1)"] == [(1, 1.5), (2, 2.5)]


def test_a_rank_that_is_a_measurement_stays_a_metric(read):
    log = read(b"step,rank,loss\n1,8,0.5\n2,7,0.4\n3,0,0.3\n")

    assert series(log).keys() == {"rank", "loss"}


@pytest.mark.parametrize(
    "data",
    [
        b"""{"step": 1, "loss": "tensor(0.9, device='cuda:0')"}\n""",
        b"""step,loss\n1,"tensor(0.9, device='cuda:0')"\n""",
        b"step,loss\n1,tensor(0.9, device='cuda:0')\n",
        b"step\tloss\n1\tnp.float32(0.9)\n",
    ],
)
def test_a_printed_tensor_is_a_number_in_every_format(read, data):
    assert read(data).rows == [{"step": 1, "loss": 0.9}]


def _long_run(start, length, line):
    return "".join(line.format(n, n // 40, n % 40, 1 / n) for n in range(start, start + length))


LONG_RUNS = st.builds(
    _long_run,
    st.integers(1, 100),
    st.integers(20, 150),
    st.sampled_from(
        [
            "step {0} | loss {3:.4f}\n",
            "2026-01-01 10:00:{2:02} INFO [{1}][{2}/40] loss: {3:.4f}\n",
            "[rank1] epoch={1} step={0} loss={3:.4f}\n",
            "Epoch {0}/900 - val_loss: {3:.4f}\n",
            "step {0} | c4 | loss {3:.4f} | time {2}s\n",
            "Saving checkpoint step={0} val_loss={3:.4f}\n",
        ]
    ),
).map(str.encode)
LINES = sorted({line for data in FILES.values() for line in data.splitlines(keepends=True)})
LINES += [b"=== Fold 2 ===\n", b"step 1 | wiki | loss 2 | time 5ms\n", b"Test: loss 2.5\n"]
BROKEN_COUNTERS = [
    b"step inf: loss 2.5\n",
    b"step=nan lr=0.1 skipped=0\n",
    b" 2%|  | 1e999/100 [00:20<33:00, 20.0s/it]\n",
]
PARTS = st.one_of(LONG_RUNS, *map(st.sampled_from, [list(FILES.values()), LINES, BROKEN_COUNTERS]))


def _outcome(log):
    return json.dumps(log.rows, sort_keys=True), log.cursor.keys.step, log.cursor.layout.format


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    data=st.lists(PARTS, min_size=1, max_size=6).map(b"".join),
    shares=st.lists(st.floats(0, 1), min_size=1, max_size=8),
)
def test_the_rows_do_not_depend_on_where_polls_cut_the_file(read, data, shares):
    cuts = sorted(int(share * len(data)) for share in shares)

    assert _outcome(read(data, cuts=cuts)) == _outcome(read(data))


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_grows_a_few_bytes_at_a_time_gives_the_same_rows(read, name):
    data = FILES[name]

    cuts = range(0, len(data), 1 + len(data) // 150)
    assert _outcome(read(data, cuts=cuts)) == _outcome(read(data))


def test_real_trainers_output_matches_its_known_figures(read, shared_data):
    folder = shared_data / "trainers"
    truths = json.loads((folder / "truth.json").read_text())
    for name, truth in truths.items():
        found = series(read((folder / name).read_bytes())) if "metrics" in truth else {}
        for metric, figures in truth.get("metrics", {}).items():
            values = [value for _, value in found[metric]]

            assert {"count": len(values), "first": values[0], "last": values[-1]} == figures, name


def test_a_value_without_a_step_is_a_result_once_it_has_been_printed_often(read):
    assert len(read(b"batch size: 1\n" * 300).rows) == 300


ROWS = b"Epoch 1/9 | loss 0.5\n", b"Epoch 2/9 | loss 0.25\n"
CONFIGS = {
    "flags": b"python train.py epoch=100 lr=0.1 margin=3\n",
    "dict": b"{'epoch': 100, 'lr': 0.1, 'hidden': 64, 'margin': 2}\n",
    "json": b'{"epoch": 100, "lr": 0.1, "hidden": 64, "loss": "mse", "margin": 2}\n',
    "box": b"| epoch  | 100  |\n| lr     | 0.01 |\n| margin | 2    |\n+--------+------+\n",
    "lines": b"batch_size: 256\nepoch: 200\nlr: 0.001\nniter: 300\n",
    "assignments": b"epochs = 100\nlr = 0.01\nstep = 5\nmomentum = 0.9\n",
    "notices": b"".join(b"NCCL INFO comm rank %d nranks 4\n" % n for n in range(4)),
    "ranks": b"".join(b"rank: %d, world_size: 4\n" % n for n in range(4)),
    "summary": b"wandb: Run summary:\nwandb: loss 0.5\n",
    "labelled_sample": b"Sample: Tom has 3 apples and the loss is 40. Step 1: total = 5\n",
    "checkpoint_file": b"Saved out/epoch=1-step=9-val_loss=0.3.ckpt\n",
    "loading": b"Loading checkpoint epoch=1 val_loss=0.3\n",
    "sample": b"The score was 3 to 1 in the game and the loss of 200 men was a shock\n",
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
@pytest.mark.parametrize("place", [0, 1])
def test_a_config_or_a_notice_gives_no_metrics_before_or_among_the_rows(read, config, place):
    log = read(b"".join([*ROWS[:place], config, *ROWS[place:]]))

    assert (log.cursor.keys.step, series(log)) == ("Epoch", {"loss": [(1, 0.5), (2, 0.25)]})


def test_a_first_row_that_could_be_a_config_counts_once_the_next_follows_it(read):
    log = read(b"step=100 lr=0.1 gap=3\nstep=200 lr=0.1 gap=2\n", cuts=[25])

    assert series(log)["gap"] == [(100, 3), (200, 2)]


def test_a_duration_named_step_is_no_step(read):
    bars = (f" [==>..]  Step: {30 - n}ms | Loss: 0.{n} {n}/3 \r" for n in (1, 2, 3))

    assert series(read("".join(bars).encode()))["Loss"] == [(1, 0.1), (2, 0.2), (3, 0.3)]


def test_a_block_under_a_bar_keeps_its_own_step(read):
    log = read(b" 0%|    | 0/100 [00:00<01:30,  1.00it/s]\r" + FILES["block_step_first"])

    assert (log.cursor.keys.step, series(log)) == EXPECTED["block_step_first"]


def test_a_shorter_run_that_is_appended_has_its_own_steps(read):
    def printed(total, steps):
        for step in steps:
            bar = f"\r 10%|#    | {step}/{total} [00:01<09:09,  1.00s/it]"
            yield f"{bar}\r{' ' * 40}\r{{'loss': 0.{total}{step}, 'epoch': {step / 50}}}\n{bar}"

    data = "".join([*printed(500, [2, 4, 6, 8]), "\nKilled\n", *printed(60, [2, 4, 6])]).encode()

    for log in (read(data), read(data, cuts=range(0, len(data), 97))):
        assert [step for step, _ in series(log)["loss"]] == [2, 4, 6, 8, 2, 4, 6]


def test_a_dict_takes_the_count_that_a_fast_bar_had_skipped(read):
    data = (FOLDER.parents[1] / "layouts/samples/huggingface/nohup.out").read_bytes()

    for log in (read(data), read(data, cuts=range(0, len(data), 97))):
        assert [step for step, _ in series(log)["loss"]] == list(range(5, 61, 5))
        assert [step for step, _ in series(log)["eval_loss"]] == [20, 40, 60]
