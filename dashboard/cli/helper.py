"""`tailboard helper`."""

from importlib.resources import files

import click


@click.command()
def helper() -> None:
    """Print one Python file that lets a training loop re-read its config.

    It needs no Tailboard on the host. Its first lines say how to call it.

    \b
    Examples:
      tailboard helper > live_config.py
    """
    click.echo(files("configsync.helper").joinpath("live_config.py").read_bytes(), nl=False)
