import pytest

from configsync.comparison.drift import compare
from configsync.comparison.masking import MASK, line_diff, masked_lines
from configsync.comparison.plan import plan
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import is_secret_name, text_masker
from configsync.comparison.sides import live_side
from configsync.comparison.validation import validate
from configsync.formats import parse
from tests.support.configs import drift, pushed, sides

RULES = """secret = ["hub.login", "vault"]
[aliases]
user = "login"
[fallbacks]
spare = "hub_token"
[[validate]]
require = 'config["hub_token"] == "x"'
"""


@pytest.mark.parametrize(
    "name",
    [
        *("token", "hf_token", "HF_TOKEN_2", "hubToken", "WANDB_API_KEY", "api-key", "apikey"),
        *("password", "db_pass", "client_secret", "AWS_SECRET_ACCESS_KEY", "api_key_openai"),
    ],
)
def test_secret_names(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "max_tokens",
            "tokenizer",
            "eos_token",
            "pad_token_id",
            "tokens_per_step",
            "ms_per_token",
        ),
        *("question_key", "key", "password_file", "api_key_env", "passes", "bypass", "author"),
    ],
)
def test_ordinary_names(name):
    assert not is_secret_name(name)


def test_a_secret_is_compared_and_pushed_but_masked():
    repo, live = "hub_token: dummy-one\nmax_tokens: 512", "hub_token: dummy-two\nmax_tokens: 256"

    assert drift(repo, live) == [
        ("hub_token", "changed", MASK, MASK),
        ("max_tokens", "changed", "512", "256"),
    ]
    assert pushed(repo, live) == repo


def test_a_switch_is_no_secret():
    assert drift("use_auth_token: true", "use_auth_token: false")[0][2:] == ("true", "false")


@pytest.mark.parametrize(
    ("kind", "template"),
    [
        ("yaml", "hub_token: {}"),
        ("yaml", "hub_token: |\n  first line\n  {}\n"),
        ("yaml", "hub_token: stale-{0}\nhub_token: {0}"),
        ("yaml", "t: {{password: old-{0}}}\nt: {{password: {0}}}"),
        ("yaml", "# hub_token: older-{0}\nhub_token: {0}  # was {0}"),
        ("yaml", "plain: &t {0}\nhub_token: *t"),
        ("yaml", "hub_token: {0}\ncommand: login -t {0}"),
        ("yaml", "hub: {{login: {}}}"),
        ("yaml", "hub: {{user: {}}}"),
        ("yaml", "vault: {{a: {{b: {}}}}}"),
        ("yaml", "secrets:\n  wandb: {}"),
        ("yaml", "wandb: {{key: {}}}"),
        ("yaml", "api_keys:\n- {}\n- other"),
        ("yaml", "db: postgres://me:{}@host/db"),
        ("yaml", "urls: [a, 'https://host/x?page=1&api_key={}']"),
        ("yaml", "env: [A=1, HF_TOKEN={}]"),
        ("yaml", "args: [--hf-token, {}]"),
        ("yaml", "run: train.py --password {} --fast"),
        ("yaml", "env:\n- name: HF_TOKEN\n  value: {}"),
        ("yaml", "mixed: [1, {{password: {}}}]"),
        ("yaml", "innocent: hf_{}abcdefghijklmnopqrstuvwxyz"),
        ("toml", 'hub = {{n = 1, token = "{}"}}'),
        ("json", '{{"n": 1, "password": "{}"}}'),
        ("ini", "[hub]\n; password = old-{0}\nlogin = {0}"),
        ("env", "export WANDB_API_KEY='{}'"),
    ],
)
def test_a_secret_appears_in_nothing_that_is_shown(kind, template):
    repo, live, rules = sides(
        template.format("hunter-one"), template.format("hunter-two"), RULES, kind
    )
    comparison = compare(repo, live, rules)
    planned = plan(repo, live, rules)
    diff = line_diff(live.layers[0], planned.result.layers[0], rules)

    shown = [
        *(comparison, planned, diff, repo, live.settings, live.for_expressions()),
        *(validate(live, rules), masked_lines([live.layers[0]], rules)),
        [setting.shown for setting in live.settings.values()],
    ]

    assert comparison.changes
    assert {"removed", "added"} <= {line.kind for line in diff}
    assert "hunter" not in repr(shown)
    assert "hunter-one" in planned.data.decode()


def test_a_note_on_spelling_never_shows_a_secret():
    assert compare(*sides("password: 0123456", "password: 123456")).notes == []


def test_a_secret_that_moves_to_an_innocent_name_is_masked_in_both_places():
    assert "hunter" not in repr(drift("hub_token: hunter-one", "thing: hunter-one"))


def test_a_key_that_was_once_secret_stays_so():
    document, rules = parse(b"login: hunter\nn: 1", "a.yaml"), Rules().with_secrets(["login"])

    assert live_side(document, rules).secret_keys == {"login"}
    assert masked_lines([document], rules) == [[f"login: {MASK}", "n: 1"]]


def test_a_rule_names_secrets_from_the_repo_subtree():
    repo, _, rules = sides("exp: {pin: 12}", "pin: 1", 'repo_subtree = "exp"\nsecret = ["pin"]')

    assert masked_lines([repo.layers[0]], rules) == [[f"exp: {{pin: {MASK}}}"]]


def test_a_rule_on_a_secret_says_why_it_is_unknown():
    _, live, rules = sides("a: 1", "hub_token: x", RULES)

    assert validate(live, rules)[0].detail == "hub_token is secret, so rules cannot read it."


def test_secrets_are_masked_in_the_trainers_output():
    _, live, _ = sides("a: 1", "token: 'a.b*c-1'\ndb: redis://:p%40ssw@host\nmax_tokens: 512000")

    masked = text_masker(live.secret_texts)("a.b*c-1 p@ssw redis://:p%40ssw@host 512000")

    assert masked == f"{MASK} {MASK} redis://:{MASK}@host 512000"


def test_a_line_diff_numbers_its_lines_and_skips_far_ones():
    old = "".join(f"k{n}: 0\n" for n in range(1, 12))
    new = old.replace("k2: 0", "k2: 1").replace("k9: 0\n", "")
    documents = [parse(text.encode(), "a.yaml") for text in (old, new)]

    diff = line_diff(*documents, Rules(), context=1)

    assert [(line.kind, line.old_number, line.new_number) for line in diff] == [
        *(("same", 1, 1), ("removed", 2, None), ("added", None, 2), ("same", 3, 3)),
        *(("gap", None, None), ("same", 8, 8), ("removed", 9, None), ("same", 10, 9)),
    ]
    assert line_diff(documents[0], documents[0], Rules()) == []
    assert {line.kind for line in line_diff(None, documents[0], Rules())} == {"added"}
