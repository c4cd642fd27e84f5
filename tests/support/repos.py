"""Real git repos for tests."""

import os
import subprocess

_IDENTITY = {
    "GIT_AUTHOR_NAME": "admin",
    "GIT_AUTHOR_EMAIL": "admin@example.test",
    "GIT_COMMITTER_NAME": "admin",
    "GIT_COMMITTER_EMAIL": "admin@example.test",
    "GIT_CONFIG_GLOBAL": os.devnull,
}


class GitRepo:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--template=", "--initial-branch=main")

    @property
    def url(self):
        return self.folder.as_uri()

    def git(self, *arguments, stdin=None):
        done = subprocess.run(
            ["git", *arguments],
            cwd=self.folder,
            env=os.environ | _IDENTITY,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """None deletes a file."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, subject="Change the config"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")
