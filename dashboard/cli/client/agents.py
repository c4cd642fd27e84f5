"""`tailboard mcp`: let a coding agent read runs and request changes."""

import click


@click.command()
@click.option("--read-only", is_flag=True, help="Offer no tool that requests or adds anything.")
def mcp(read_only: bool) -> None:
    """Serve the Model Context Protocol to an agent.

    The agent starts this command, and talks to it on standard input and output. It can read runs,
    add notes, and request changes, which wait for a person. It cannot approve: whatever token this
    command is given, it makes its calls with a request-only or a read-only one.

    An agent that can read the data folder, or a full token, can go around this. It needs
    `pip install 'tailboard[mcp]'`.

    \b
    Examples:
      tailboard mcp
      tailboard mcp --read-only
    """
    from tailboard.mcp_server import serve

    serve(read_only=read_only)
