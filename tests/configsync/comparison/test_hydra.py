import json

import pytest
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from omegaconf import OmegaConf

from configsync.comparison import hydra
from configsync.comparison.drift import compare
from configsync.comparison.plan import Refused, plan, plan_file, plan_values
from configsync.comparison.rules import Rules
from configsync.comparison.sides import live_side, repo_side
from configsync.formats import parse, value_of
from runs.errors import TailboardError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DUMP = "/out/.hydra/config.yaml"
TREE = {
    "config": """
defaults:
  - shared
  - model: small
  - data: text
  - optim@actor.optim: adam
  - optim@critic.optim: sgd
  - callbacks: [save, stop]
  - logger: null
  - optional local: laptop
  - optional pairing: ${model}_${data}
  - _self_
  - experiment: null
  - override hydra/job_logging: disabled
seed: 1
out: ${oc.env:HOME}/runs
needed: ???
model: {dropout: 0.1, width: '???'}
sizes: [1, 2, 3]
stages: [{name: warm, steps: 10}, {name: main, steps: 1e3}]
spellings: [1e-4, 010, 08, no, '007', 1:30, 2024-01-01, 50_000, -.5, 0o17, 'a: b', "x\\ny", null]
hydra: {run: {dir: here}}
""",
    "shared": "seed: 0\nprecision: 32\n",
    "model/base": "width: 8\nact: relu\n",
    "model/small": "defaults:\n  - base\n  - head: linear\nwidth: 64\n",
    "model/large": "defaults:\n  - _self_\n  - base\n  - /optim@inner: adam\nwidth: 512\n",
    "model/head/linear": "bias: true\n",
    "model/head/mlp": "hidden: [4, 4]\n",
    "model/head/top": "# @package heads.main\nbias: false\n",
    "data/text": "# @package _global_\ndata: {path: /text}\nseq_len: 128\n",
    "data/images": "defaults:\n  - /model/head/mlp@_here_\n  - /shared@_global_.extra\nside: 32\n",
    "data/empty": "",
    "data/commented": "# Not a header.\n# @package _global_\nside: 1\n",
    "optim/adam": "lr: 3e-4\nbetas: [0.9, 0.99]\n",
    "optim/sgd": "# @package elsewhere\nlr: 0.1\n",
    "callbacks/save": "save: {every: 100}\n",
    "callbacks/stop": "stop: {patience: 3}\n",
    "callbacks/none": "{}\n",
    "logger/csv": "csv: {dir: '${out}'}\n",
    "pairing/large_text": "# @package _global_\nseq_len: 4096\n",
    "debug/fast": "# @package _global_\ndefaults:\n  - override /data: images\nseed: 99\n",
    "experiment/big": """# @package _global_
defaults:
  - override /model: large
  - override /logger: csv
  - override /optim@actor.optim: sgd
model: {dropout: 0.3}
""",
}


def write_tree(folder, tree):
    for name, text in tree.items():
        path = folder / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def composed(tree, overrides=(), primary="config"):
    files = {f"conf/{name}.yaml": text.encode() for name, text in tree.items()}
    return hydra.compose(files.get, f"conf/{primary}.yaml", json.dumps(list(overrides)).encode())


def drift_from_real_dump(folder, tree, overrides, *, repo=None, primary="config"):
    write_tree(folder, tree)
    with initialize_config_dir(str(folder), version_base="1.3"):
        dump = OmegaConf.to_yaml(hydra_compose(primary, list(overrides)))
    rules = Rules()
    ours = repo_side([composed(repo or tree, overrides, primary)], rules)
    return compare(ours, live_side(parse(dump.encode(), DUMP), rules), rules).changes


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["model=large"],
        ["model/head=mlp", "data=images"],
        ["model/head=top"],
        ["data=empty"],
        ["data=commented"],
        ["experiment=big"],
        ["experiment=big", "model=small", "model.width=7"],
        ["+debug=fast"],
        ["+optim@third=adam", "+optim=sgd"],
        ["optim@critic.optim=adam", "critic.optim.lr=1e-5"],
        ["callbacks=[stop]", "logger=csv"],
        ["callbacks=none", "~optim@actor.optim", "~seed", "~model.dropout=0.1"],
        ["seed=null", "needed=TRUE", "precision=bf16-mixed", "sizes=[4, [5,'6'], {a:1}]"],
        ["+a.b.c=010", "++seed=1_000", "+e=", "+f=-.5e3", "+g=${oc.env:A,b}/x", "+h=nan"],
        ["model={act:gelu}", "sizes.1=9", "stages.0.steps=20", "seed=???"],
        [r"+q='it\'s, [x]'", r'+p="C:\dir\\"', r"+u=a\,b c", "+w=s3://b/k", "+x=no"],
        ["+a=float(3)", "+b=int(3.9)", "+c=str(10)", "+d=bool(0)", "+e=int('7')", "+f=str(TRUE)"],
        ["+a=str(1e-3)", "+b=float ( value = '1e3' )", "+c=bool('False')", "+d=float(inf)"],
        ["+a=int([1.5,[2.5]])", "+b=str({x:1,y:[2.0]})", "+c=[int(1.5), {x: str(float(2))}]"],
        [
            "+a=sort([3,1,2])",
            "+b=sort(list=[a,c,b], reverse=true)",
            "+c=sort(3)",
            "model=str(large)",
        ],
        ["+a=shuffle([1,2,3,4,5,6,7,8])", "+b=shuffle(1)", "+c=[shuffle(list=[a,b,c,d]),1]"],
        ["+a='int(3)'", r"+b=int\(3\)", "+c=str(${seed})", "+d=int(true)"],
    ],
    ids=" ".join,
)
def test_the_composed_config_equals_what_hydra_dumps(tmp_path, overrides):
    assert drift_from_real_dump(tmp_path, TREE, overrides) == []


def test_a_public_template_composes_as_in_hydra(tmp_path, shared_data):
    groups = "data/mnist model/mnist callbacks/default trainer/default paths/default extras/default"
    tree = {name: f"source: {name}\n" for name in groups.split()} | {
        "hydra/default": "run: {dir: here}\n",
        "train": (shared_data / "configs/hydra_train.yaml").read_text(),
        "experiment/example": (shared_data / "configs/hydra_experiment.yaml").read_text(),
    }

    assert drift_from_real_dump(tmp_path, tree, ["experiment=example"], primary="train") == []


def test_a_later_commit_to_a_group_file_is_drift(tmp_path):
    later = TREE | {"optim/adam": "lr: 1e-3\nbetas: [0.9, 0.99]\n"}

    [change] = drift_from_real_dump(tmp_path, TREE, ["seed=5"], repo=later)

    assert (change.key, change.repo, change.live) == ("actor.optim.lr", "0.001", "0.0003")


def test_an_override_of_a_key_that_left_the_repo_is_drift(tmp_path):
    later = TREE | {"shared": "seed: 0\n"}

    [change] = drift_from_real_dump(tmp_path, TREE, ["precision=16"], repo=later)

    assert (change.key, change.kind) == ("precision", "live_only")


def test_nothing_is_resolved_from_the_environment(monkeypatch):
    monkeypatch.setenv("CHOICE", "small")

    assert composed(TREE).values["out"].data == "${oc.env:HOME}/runs"
    with pytest.raises(TailboardError, match="can only interpolate"):
        composed(TREE | {"config": "defaults:\n  - model: ${oc.env:CHOICE}\n"})


@pytest.mark.parametrize(
    ("config", "overrides", "cause"),
    [
        ("defaults: [{model: huge}]", [], "conf/model/huge.yaml is not in the repo"),
        ("defaults: [{model: '???'}]", [], "no option is chosen for model"),
        ("defaults: [config]", [], "includes itself"),
        ("defaults: [{override model: small}]", [], "overrides model, which no defaults list has"),
        ("defaults: 3", [], "is not a list"),
        ("defaults: [{a: b, c: d}]", [], "is not `group: option`"),
        ("a: 1", ["a=1", "a=[1"], "override 2 is not"),
        ("a: 1", ["a=" + "[" * 5000], "override 1 is not"),
        ("a: 1", ["a=" + "int(" * 5000], "override 1 is not"),
        ("a: 1", ["a=int(x)"], r"override 1 gives int\(\) a value"),
        ("a: 1", ["a=range(1,3)"], "override 1 is a sweep"),
        ("a: 1", ["a=newer(1)"], r"calls newer\(\), which Tailboard cannot evaluate"),
    ],
)
def test_a_config_that_cannot_be_composed_says_why(config, overrides, cause):
    with pytest.raises(TailboardError, match=cause):
        composed(TREE | {"config": config}, overrides)


def test_includes_that_multiply_are_refused():
    tree = {f"f{n}": f"defaults: [f{n + 1}@a, f{n + 1}@b]" for n in range(25)} | {"f25": "x: 1"}

    with pytest.raises(TailboardError, match="more than 1000 files"):
        composed(tree, primary="f0")


def test_no_file_outside_the_repo_is_asked_for():
    asked = []

    def read(path):
        asked.append(path)
        return b"defaults: [../../other]"

    with pytest.raises(TailboardError, match="is not in the repo"):
        hydra.compose(read, "conf/config.yaml", None)
    assert asked == ["conf/config.yaml"]


def test_a_dump_is_never_pushed():
    rules = Rules()
    repo = repo_side([parse(b"seed: 1", "config.yaml")], rules)
    live = live_side(parse(b"seed: 2", DUMP), rules)

    for attempt in (
        lambda: plan(repo, live, rules),
        lambda: plan_values({"seed": value_of(3)}, live, rules),
        lambda: plan_file(repo, None, rules, filename=DUMP),
    ):
        with pytest.raises(Refused, match="Hydra"):
            attempt()


def test_a_shuffled_list_with_other_items_is_drift():
    ours = repo_side([composed({"config": "a: 1"}, ["a=shuffle([1,2,3])"])], Rules())
    dump = live_side(parse(b"a: [3, 1, 1]", DUMP), Rules())

    assert [change.key for change in compare(ours, dump, Rules()).changes] == ["a"]
