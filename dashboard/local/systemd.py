"""The text of a systemd unit that keeps `tailboard up` running."""

from collections.abc import Mapping, Sequence

from runs.errors import TailboardError

SETTINGS_FILE = "/etc/tailboard.env"

# These say where programs and files are. Every user of a machine can read its units, so the other
# settings, which can hold passwords, belong in `SETTINGS_FILE`.
_COPIED = ("PATH", "SSL_CERT_FILE", "TAILBOARD_DATA", "TAILBOARD_PUBLIC_URL", "XDG_CACHE_HOME")
_NOT_FOR_THE_SERVER = ("TAILBOARD_SERVICE", "TAILBOARD_TOKEN", "TAILBOARD_URL")

_UNIT = """\
[Unit]
Description=Tailboard
Wants=network-online.target
After=network-online.target

[Service]
User={user}
{environment}
# Further settings, one NAME=value a line, in a file of mode 0600.
EnvironmentFile={settings_file}
ExecStart={command}
# Tailboard stops its own processes in order. A trainer that it restarted here must outlive it.
KillMode=process
OOMPolicy=continue
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def unit(command: Sequence[str], user: str, variables: Mapping[str, str]) -> str:
    copied = [f"{name}={variables[name]}" for name in _COPIED if variables.get(name)]
    program, *arguments = command
    # systemd replaces variables in a command's arguments, but not in its program's path.
    words = [program, *(argument.replace("$", "$$") for argument in arguments)]
    return _UNIT.format(
        user=user,
        environment="\n".join(f"Environment={_quoted(each)}" for each in copied),
        # Without a file that it needs, Tailboard would start on an empty embedded database.
        settings_file=SETTINGS_FILE if private_settings(variables) else f"-{SETTINGS_FILE}",
        command=" ".join(map(_quoted, words)),
    )


def private_settings(variables: Mapping[str, str]) -> list[str]:
    """The names of the settings that are in use, but are left out of the unit."""
    used = {name for name, value in variables.items() if name.startswith("TAILBOARD_") and value}
    return sorted(used.difference(_COPIED, _NOT_FOR_THE_SERVER))


def _quoted(word: str) -> str:
    if not word.isprintable():
        raise TailboardError(f"A systemd unit cannot hold {word!r}: it has a control character.")
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"' if any(mark in word for mark in " \"'\\;") else escaped
