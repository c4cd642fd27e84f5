import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.remote.faults import quoted
from runs.secrets import MASK, any_of, is_certain_secret_name, is_secret_name, mask_secrets

LONG = "Zq7" * 12


@pytest.mark.parametrize(
    "line",
    [
        # Each secret stands between « and ».
        f"logged in with «hf_{LONG}».",
        f"«ghp_{LONG}» «sk-proj-{LONG}» «AKIA{'Z7' * 8}» «rpa_{LONG}» «eyJ{LONG}.eyJ{LONG}.{LONG}»",
        "cloning https://me:«p@ss»@example.org/repo.git",
        f"GET https://example.org/a?X-Amz-Signature=«{LONG}»&b=1",
        f"curl -H 'X-Auth: Bearer «{LONG}»'",
        "Authorization: Basic «bWU6cHc=»",
        "{'Authorization': '«Bearer abc»', 'Accept': 'text'}",
        f"+ wandb login «{'3f' * 20}»",
        "+ export HF_TOKEN=«abc»",
        "HF_TOKEN=«a,b;c» python train.py --lr 0.1",
        "os.environ['HF_TOKEN'] = '«abc»'",
        "password: «correct horse battery»  # the database",
        "db_pass = «two words»",
        "password: «1234»",
        "token: «1234567»",
        "Next token: «Zq7Zq7»",
        "token: «correct horse battery»",
        "token: «correcthorsebattery»",
        "API token: «abc», hub.token=«abc» TOKEN=«abc» --token «abc» /v1?token=«abc»",
        "hub:\n  token: «abc»",
        "step: 3, hub_token: «abc», lr: 0.1",
        "wandb: API key: «abc»",
        "train.py --api-key «abc» --password=«def» wandb.key=«ghi» --max-tokens 512",
        "['train.py', '--api-key', '«abc»', '--lr', '0.1']",
        "Namespace(hub_token='«a b»', max_tokens=512, password=SecretStr('«c»'))",
        '{"password": "«a\\"b»", "lr": 0.1, "api_keys": ["«c»", "«d»"]}',
        '{"body": "{\\"password\\": \\"«abc»\\", \\"lr\\": 1}"}',
        '{"name": "HF_TOKEN", "value": "«abc»"}',
        '{"password": "«cut off in the midd»',
        "GET /v1?api_key=«abc»&page=2",
        "reloaded hub_token «old» → «new», lr 1 → 2",
        "hub_token: «old» -> «new»",
        "  wandb_api_key ........ «abc»",
        "│ hf_token │ «abc» │",
        "lr: 1\npassword: |\n  «first line»\n  «second line»\nsteps: 2",
        "secrets:\n  hub: «abc»\n  more:\n    - «def»\nwandb:\n  key: «ghi»\n  project: x",
        "env:\n- name: HF_TOKEN\n  value: «abc»\n- name: LANG\n  value: C",
        "[credentials]\nhub = «abc»\n\n[train]\nlr = 0.1",
        '{\n  "args": [\n    "--api-key",\n    "«abc»"\n  ]\n}',
    ],
)
def test_a_secret_is_masked_by_its_shape_or_its_name_and_the_rest_stays(line):
    parts = line.replace("»", "«").split("«")
    expected = "".join(MASK if index % 2 else part for index, part in enumerate(parts))

    assert mask_secrets("".join(parts)) == expected


@pytest.mark.parametrize(
    "line",
    [
        "max_tokens=512 tokens/s: 48213 tokens=1000000 tokenizer=gpt2 eos_token='</s>'",
        "step 10 | ms/token: 12.5ms | secret_loss=0.25 | token=<pad> | pass@1: 0.3",
        "use_auth_token=True hub_token=None password_file=/run/pw --use-auth-token --lr 3",
        "hub_token: ${oc.env:HF_TOKEN}",
        '{"use_auth_token": false, "hf_token": null, "reloaded": ["hub_token", "lr"]}',
        "NoCredentialsError: Unable to locate credentials",
        "KeyError: 'HF_TOKEN'",
        "  File hf_hub_download_with_retries_and_backoff.py, line 3",
        "    if token == expected: pass",
        "The token is valid, and the password was not asked for.",
        "| token | count |",
        "Next token: the",
        "Token: The",
        "step 3, predicted token=cat, p=0.4",
        '{"token": " the", "logprob": -0.1}',
        "Sampled token: 'Ġwhich'",
        "Serving on http://localhost:8000/ and ssh://git@example.org/repo",
    ],
)
def test_ordinary_output_stays_readable(line):
    assert mask_secrets(line) == line


@pytest.mark.parametrize("prefix", ["", "    ", "[rank 0] 2026-01-01 12:00:00 "])
@pytest.mark.parametrize("printed_lines", [2, 3, None])
def test_a_private_key_is_masked_whether_or_not_its_end_is_printed(prefix, printed_lines):
    pem = ec.derive_private_key(7, ec.SECP384R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    lines = pem.decode().splitlines()[:printed_lines]

    masked = mask_secrets("\n".join(["before it", *(prefix + x for x in lines), "step 1, loss 2"]))

    assert not any(line in masked for line in lines if "-----" not in line)
    assert masked.startswith("before it\n") and masked.endswith("\nstep 1, loss 2")


def test_a_private_key_is_masked_without_its_first_line():
    assert LONG not in mask_secrets(f"{LONG}\n{LONG}=\n-----END RSA PRIVATE KEY-----\n")


def test_a_known_secret_does_not_hide_the_name_of_another():
    masked = mask_secrets("db_password=abc as=two words", any_of(["password", "two words"]))

    assert masked == f"db_{MASK}={MASK} as={MASK}"


def test_a_masked_line_of_json_is_still_json():
    line = json.dumps({"applied": {"lr": 0.1, "api_keys": {"a": "b"}, "db_pass": 12345678}})

    applied = json.loads(mask_secrets(line))["applied"]

    assert applied == {"lr": 0.1, "api_keys": {"a": MASK}, "db_pass": MASK}


PIECES = ["password", "key", "secrets", "hf_token", "--", "value", "a", "1", "→", "Bearer", "\n"]
PIECES += [*" =:\"'\\[]{},|#\r", "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"]


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_masking_keeps_the_number_of_lines(text):
    assert mask_secrets(text).count("\n") == text.count("\n")


@pytest.mark.parametrize("name", ["hftoken", "secretkey", "bot_token", "openai_key", "db/pass"])
def test_configs_and_logs_agree_on_a_secrets_name(name):
    assert is_secret_name(name) and is_certain_secret_name(name)


def test_a_hosts_own_words_in_an_error_are_masked():
    assert quoted("+ export HF_TOKEN=abc\nready") == f'"+ export HF_TOKEN={MASK} ready"'
