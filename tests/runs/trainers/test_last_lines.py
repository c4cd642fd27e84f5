"""How a trainer ended, going by output in the forms that the real programs print."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.trainers import endings, last_lines
from runs.trainers.endings import HostEvidence, Steps

ROWS = "step 1 loss 0.9\nstep 2 loss 0.8\n"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
BAR = " {0}%|███       | {0}/100 [00:{1:02}<00:09,  9.01it/s]"
EVALUATION = " 30%|███       | 3/10 [00:01<00:02,  3.30it/s]"
SHARDS = "Writing model shards: 100%|██████████| 1/1 [00:00<00:00, 539.81it/s]"
TORCHRUN = """\
Traceback (most recent call last):
  File "/venv/bin/torchrun", line 8, in <module>
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
============================================================
train.py FAILED
Failures:
[1]:
  rank      : 0 (local_rank: 0)
  exitcode  : -15 (pid: 11)
Root Cause (first observed failure):
[0]:
  rank      : 1 (local_rank: 1)
  exitcode  : {} (pid: 12)
============================================================
"""
NO_STEPS = Steps()


def traceback(error, frame="<module>", prefix=""):
    lines = [
        "Traceback (most recent call last):",
        f'  File "/work/train.py", line 9, in {frame}',
        '    raise RuntimeError("No space left on device, at step 5 loss 0.1")',
        error,
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def outcome(text, steps=NO_STEPS, **host):
    return endings.decide(HostEvidence(**host), last_lines.read(text.splitlines()), steps)


PEER = traceback("RuntimeError: Connection closed by peer [10.0.0.2]:1", prefix="[rank0]: ")
SLURM = "slurmstepd: error: *** JOB 5 ON n1 CANCELLED AT 2026-01-02T05:28:45{} ***\n"
GPU, SIGNAL = "out of GPU memory", "stopped by a signal"
CRASHES = {
    "traceback": (traceback("KeyError: 'lr'"), "KeyError", "KeyError: 'lr'"),
    "no message": (traceback("AssertionError"), "AssertionError", "AssertionError"),
    "own class": (traceback("lib.Diverged: at step 3 loss 9.0"), "Diverged", "lib.Diverged"),
    "CUDA": (traceback(OOM), GPU, OOM),
    "on a bar's line": (BAR.format(3, 1) + traceback(OOM), GPU, OOM),
    "bar redrawn at exit": (f"{BAR.format(3, 1)}\n{traceback(OOM)}{BAR.format(4, 1)}\n", GPU, OOM),
    "after a checkpoint's bar": (
        f"{SHARDS}\n{traceback(OOM)}{BAR.format(50, 6)}\n",
        GPU,
        OOM,
    ),
    "in the last evaluation": (
        f"{EVALUATION}{traceback(OOM)}{BAR.format(100, 40)}\n{EVALUATION}\n",
        GPU,
        OOM,
    ),
    "over the bars": (f"{ROWS}{traceback(OOM)}{BAR.format(100, 40)}\n", GPU, OOM),
    "Lightning on SIGTERM": (
        "[rank: 0] Received SIGTERM: 15\nEpoch 0/99 ━╸ 2/20 0:00:01 • 0:00:14 1.38it/s v_num: 0\n"
        "      train_loss: 0.477",
        "stopped by a signal",
        "[rank: 0] Received SIGTERM: 15",
    ),
    "slow exit": (f"{BAR.format(50, 1)}\n{traceback(OOM)}{BAR.format(53, 9)}\n", GPU, OOM),
    "W&B's summary": (traceback(OOM) + "wandb: Run summary:\nwandb: loss 0.8\n", GPU, OOM),
    "buffered output": (traceback(OOM, "_run_module_as_main") + ROWS * 30, GPU, OOM),
    "chained": (
        traceback("KeyError: 1", "f")
        + "\nDuring handling of the above exception, another exception occurred:\n\n"
        + traceback("ValueError: bad"),
        "ValueError",
        "ValueError: bad",
    ),
    "Hydra": (
        traceback("ValueError: bad", "main") + "\nSet the environment variable HYDRA_FULL_ERROR=1",
        "ValueError",
        "ValueError: bad",
    ),
    "Rich": (
        "╭─── Traceback (most recent call last) ───╮\n│ train.py:3 in <module> │\n╰───╯\nOops: no",
        "Oops",
        "Oops: no",
    ),
    "after it said it was done": (
        "Training complete.\n" + traceback("OSError: [Errno 28] No space left on device"),
        "the disk is full",
        "OSError: [Errno 28]",
    ),
    "torchrun": (PEER + traceback(OOM, prefix="[rank1]: ") + TORCHRUN.format(1), GPU, OOM),
    "torchrun, straggler": (
        traceback(OOM, prefix="[rank1]: ") + ROWS + TORCHRUN.format(1),
        GPU,
        OOM,
    ),
    "torchrun, rank killed": (PEER + TORCHRUN.format(-9), SIGNAL, "Rank 1 was stopped by SIGKILL"),
    "torchrun, silent rank": (TORCHRUN.format(3), "a rank failed", "Rank 1 exited with code 3"),
    "NCCL": (
        "[rank1]:[E102 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation "
        "timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)\n" + TORCHRUN.format(-6),
        "an NCCL timeout",
        "Watchdog caught",
    ),
    "shell": ("run.sh: line 3:  4121 Killed                  python train.py", SIGNAL, "Killed"),
    "dash": ("Segmentation fault (core dumped)", SIGNAL, "Segmentation fault"),
    "argparse": ("train.py: error: unrecognized arguments: --lrr", "bad arguments", "--lrr"),
    "time limit": (
        SLURM.format(" DUE TO TIME LIMIT") + traceback("ValueError: x"),
        "Slurm's time limit",
        "TIME LIMIT",
    ),
    "preemption": (SLURM.format(" DUE TO PREEMPTION"), "preempted by Slurm", "PREEMPTION"),
    "job memory": (
        "job: line 9: 77 Killed  python t.py\n"
        "slurmstepd: error: Detected 1 oom_kill event in StepId=5.batch.",
        "out of memory",
        "oom_kill event",
    ),
}


@pytest.mark.parametrize(("text", "summary", "cause"), CRASHES.values(), ids=CRASHES)
def test_a_crash_is_named_by_its_root_cause(text, summary, cause):
    found = outcome(ROWS + text)

    assert (found.state, found.summary) == ("crashed", summary)
    assert cause in found.cause


@pytest.mark.parametrize(
    "text",
    [
        traceback(OOM, "train_step") + ROWS,
        traceback(OOM) + "{'loss': '0.5', 'epoch': '0.1'}\n",
        f"{BAR.format(3, 1)}\n{traceback(OOM)}{BAR.format(60, 40)}\n",
        f"{SHARDS}\n{traceback(OOM, 'evaluate')}{BAR.format(60, 40)}",
        "Exception ignored in: <function Loader.__del__>\n" + traceback("OSError: x", "__del__"),
        "Exception in thread Thread-1:\n" + traceback("OSError: x", "run"),
        "WARNING: CUDA out of memory, skipping the batch\n" + ROWS,
        "Killed 3 enemies",
        "Training complete.\nstep 3 loss 0.7",
        "`Trainer.fit` stopped: `max_epochs=3` reached.\nEpoch 0/2  ━━━━ 2/5 0:00:00 • 46.70it/s",
        "Epoch 3: training complete",
        "Training is not done",
        "Loading checkpoint shards: 100%|██████████| 2/2 [00:01<00:00,  1.5it/s]",
        "Epoch 0: 100%|██████████| 2/2 [00:01<00:00,  1.5it/s]",
        "",
    ],
)
def test_survived_errors_and_finished_parts_say_nothing_about_the_end(text):
    found = outcome(ROWS + text, Steps(last=2))

    assert (found.state, found.cause) == ("ended", "Its process is gone, and nothing says why.")


def test_an_error_before_the_training_was_survived_if_a_bar_follows():
    text = f"{SHARDS}\nModel: small\nDevice: cpu\n{traceback('ImportError: x')}{BAR.format(60, 40)}"

    assert outcome(text).state == "ended"


def test_an_error_was_survived_if_the_log_was_written_well_after_it():
    assert outcome(traceback(OOM), error_time=100, log_time=101).state == "crashed"
    assert outcome(traceback(OOM), error_time=100, log_time=160).state == "ended"


@pytest.mark.parametrize(
    "text",
    [
        "{'train_runtime': '3.1', 'train_loss': '0.5', 'epoch': '1'}\n{'eval_loss': '0.4'}",
        "`Trainer.fit` stopped: `max_epochs=3` reached.\nEpoch 2: 100%|█| 8/8 [00:00<00:00, 9it/s]",
        "`Trainer.fit` stopped: `max_epochs=3` reached.\nEpoch 2/2  ━━━━ 5/5 0:00:00 • 46.70it/s",
        "3 epochs completed in 0.002 hours.",
        "Finished Training",
        traceback(OOM, "train_step") + "done",
        "100%|██████████| 2/2 [00:01<00:00,  1.5it/s]",
    ],
)
def test_a_last_word_or_a_full_bar_means_completed(text):
    assert outcome(ROWS + text, Steps(last=2)).state == "completed"


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        (Steps(1000, 10, budget=1000), "completed"),
        (Steps(990, 10, counts_from_zero=True, budget=1000), "completed"),
        (Steps(1000, 500, budget=1200), "completed"),
        (Steps(990, 10, budget=1000), "ended"),
        (Steps(995_000, 1, budget=1_000_000), "ended"),
        (Steps(5000, 10, budget=1000), "ended"),
    ],
)
def test_a_budget_is_reached_when_no_further_row_was_due(steps, state):
    assert outcome("", steps).state == state


@pytest.mark.parametrize(
    ("text", "host", "state", "summary"),
    [
        ("", {"was_oom_kill": True}, "crashed", "out of memory"),
        ("Killed", {"was_oom_kill": True}, "crashed", "out of memory"),
        ("done", {"was_oom_kill": True}, "completed", ""),
        ("", {"is_disk_full": True}, "crashed", "the disk is full"),
        ("", {"has_restarted": True}, "ended", "its host restarted"),
        (traceback("KeyboardInterrupt"), {}, "ended", "interrupted with Ctrl-C"),
        ("done", {"slurm_state": "TIMEOUT"}, "crashed", "Slurm's time limit"),
        ("", {"slurm_state": "FAILED"}, "crashed", "its Slurm job failed"),
        (traceback(OOM), {"slurm_state": "COMPLETED"}, "crashed", GPU),
        ("", {"slurm_state": "COMPLETED"}, "completed", ""),
        (SLURM.format(""), {"slurm_state": "CANCELLED"}, "ended", "its Slurm job was cancelled"),
        ("", {"slurm_state": "PENDING"}, "ended", "Slurm requeued its job"),
        ("", {"slurm_state": "GONE"}, "ended", ""),
    ],
)
def test_the_host_and_slurm_add_what_the_output_does_not_say(text, host, state, summary):
    found = outcome(text, **host)

    assert (found.state, found.summary) == (state, summary)


PIECES = [*(traceback(OOM) + TORCHRUN.format(-9) + PEER + ROWS).splitlines(), BAR.format(3, 1)]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=30), max_size=30))
def test_any_lines_in_any_order_give_a_state(lines):
    found = endings.decide(HostEvidence(), last_lines.read(lines), Steps())

    assert found.state in ("crashed", "ended", "completed") and found.cause
