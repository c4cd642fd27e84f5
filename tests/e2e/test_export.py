import csv
import io
import json

import pytest

from tests.stack.wait import until
from tests.support.polling import json_rows

pytestmark = pytest.mark.e2e


def test_the_export_command_streams_every_row(instance, tmp_path):
    log = tmp_path / "long.jsonl"
    log.write_bytes(json_rows(range(25_000)))
    instance.cli("watch", "exported", "--host", "local", "--log", log)
    until(lambda: instance.api.get("/runs/exported").json()["rows"] == 25_000)

    lines = instance.cli("export", "exported", "--format", "jsonl").stdout.splitlines()
    table = list(csv.reader(io.StringIO(instance.cli("export", "exported").stdout)))
    refused = instance.cli("export", "exported", "--metric", "los", check=False)

    assert list(map(json.loads, lines)) == list(map(json.loads, log.read_text().splitlines()))
    assert (len(table), table[0], table[-1]) == (25_001, ["step", "loss"], ["24999", "6249.75"])
    assert (refused.returncode, refused.stdout, "'loss'" in refused.stderr) == (2, "", True)
