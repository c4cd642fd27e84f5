import shlex

import pytest

from configsync.comparison.key_names import KeyNames
from configsync.comparison.launch_flags import read_launch_flags
from runs.secrets import MASK
from tests.support.configs import sides

CONFIG = """
lr: 0.1
name: base
amp: true
layers: [64, 64]
hf_token: hf_first
run_id: "007"
train: {batch_size: 32, use_ema: false}
optim: {weight_decay: 0.0, name: adam}
critic: {gamma: 0.9}
hub: {login: me-and-mine}
env: [{name: a, size: 1}, {name: b, size: 2}]
"""


def flags(line, rules=""):
    return read_launch_flags(shlex.split(line), sides(CONFIG, CONFIG, rules)[1])


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("--lr 0.01", {"lr": "0.01"}),
        ("--lr=1e-4 --lr=3e-4", {"lr": "3e-4"}),
        ("--lr -0.5 config.yaml", {"lr": "-0.5"}),
        ("--config a.yaml --train.batch-size=64", {"train.batch_size": "64"}),
        ("config.yaml train.batch_size=64 ++lr=1", {"train.batch_size": "64", "lr": "1"}),
        ("fit --verbose lr=0.2", {"lr": "0.2"}),
        ("--set lr=0.2 critic.gamma=0.5", {"lr": "0.2", "critic.gamma": "0.5"}),
        ("--config.lr=0.2", {"lr": "0.2"}),
        ("--no-amp --train.use-ema data/", {"amp": "false", "train.use_ema": "true"}),
        ("--amp False --train.use_ema=1", {"amp": "false", "train.use_ema": "true"}),
        ("--layers 8 16 --name 'two words'", {"layers": "[8, 16]", "name": "two words"}),
        ("'layers=[8,16]' '~critic'", {"layers": "[8,16]", "critic.gamma": "removed"}),
        ("""--optim '{"weight_decay": 0.1}'""", {"optim.weight_decay": "0.1"}),
        ("--env.1.size 5", {"env[b].size": "5"}),
        ("--learning-rate 2 --weight-decay 1", {"lr": "2", "optim.weight_decay": "1"}),
        # None of these is known to set a key.
        ("--gamma 0.5 --epochs 3 optim=sgd +new=1 --lr", {}),
        ("--run-name lr=0.01 --tag=lr=0.01 out/lr=0.01/last.ckpt", {}),
        ("--weight-decay cosine", {}),
        ("-m lr=0.1,0.2", {}),
        ("'' = - -- --= '~' '[' lr", {}),
    ],
)
def test_flags_are_read_against_the_configs_keys(line, values):
    assert {key: flag.shown for key, flag in flags(line).items()} == values


def test_a_flag_agrees_with_any_spelling_of_the_configs_value():
    found = flags("--lr 1e-1 --run-id 007 --amp --layers 64 64 --name other")

    assert [key for key, flag in found.items() if not flag.agrees_with(flag.setting)] == ["name"]


def test_a_secret_is_masked_by_its_name_its_rule_or_its_shape():
    line = "--hf-token=abcdef hub.login=somebody --name https://me:hunter2@example.test --lr 1"

    found = flags(line, 'secret = ["hub.login"]')

    assert [flag.typed for flag in found.values()] == [
        f"--hf-token={MASK}",
        f"hub.login={MASK}",
        f"--name={MASK}",
        "--lr=1",
    ]


@pytest.mark.parametrize(
    ("metric", "keys", "key"),
    [
        ("train/learning_rate", ["optim.lr", "critic.lr"], "optim.lr"),
        ("lr-AdamW", ["model.init_args.lr"], "model.init_args.lr"),
        ("lr", ["lr", "optim.lr"], "lr"),
        ("actor/lr", ["actor.optim.lr", "critic.optim.lr"], "actor.optim.lr"),
        ("c_puct", ["mcts.c_puct"], "mcts.c_puct"),
        ("lr", ["actor.lr", "critic.lr"], None),
        ("val/batch_size", ["train.batch_size"], None),
        ("batch_size", ["eval.batch_size"], None),
        ("critic/lr", ["lr"], None),
    ],
)
def test_a_metric_is_matched_only_to_a_key_of_the_same_owner(metric, keys, key):
    assert KeyNames(keys).likely_key_for(metric) == key
