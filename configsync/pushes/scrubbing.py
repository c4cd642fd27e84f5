"""Mask, in earlier pushes, a key that has since been declared secret."""

from collections.abc import Collection

from django.db.models import Q

from configsync.comparison.secrets import MASK
from configsync.pushes.models import Push
from runs.models import Run

_VALUES = ("old", "new", "repo", "live")
_WITHHELD = "Hidden, since a key has been declared secret after this push was requested."


def mask_new_secrets(run: Run, secret_keys: Collection[str]) -> None:
    if not secret_keys:
        return
    unchecked = Push.objects.filter(~Q(masked_keys__contains=sorted(secret_keys)), run=run)
    for push in unchecked.select_for_update():
        # The lines around a change may show any key.
        push.lines = [{"kind": "gap", "text": _WITHHELD}]
        push.reload_output = ""
        for change in push.changes:
            if change["key"] in secret_keys and change["key"] not in push.masked_keys:
                push.withheld = True
                change.update({name: MASK for name in _VALUES if change[name] is not None})
                push.note = ""
                if verdict := push.verdicts.get(change["key"]):
                    verdict["sentence"] = _WITHHELD
        push.masked_keys = sorted({*push.masked_keys, *secret_keys})
        fields = [
            "lines",
            "reload_output",
            "changes",
            "note",
            "verdicts",
            "masked_keys",
            "withheld",
        ]
        push.save(update_fields=fields)
