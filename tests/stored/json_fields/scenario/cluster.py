"""A certified host with Slurm, on which an operator watches a folder that is granted to them."""

import time

from tests.stack.sshd import Sshd
from tests.support.folders import write
from tests.support.launching import Launcher
from tests.support.repos import GitRepo
from tests.support.signing_in import PASSWORD
from tests.support.slurm import Cluster
from tests.support.ssh_home import address, keygen, new_key


def fill(recording):
    folder = recording.folder / "cluster"
    folder.mkdir()
    slurm = Cluster(folder / "slurm")
    for job, script in {"41": "a.py", "42": "b.py"}.items():
        write(folder / "tied" / script, "import time; time.sleep(900)")
        fields = {"WorkDir": str(folder / "tied"), "StdOut": "slurm-%j.out", "Command": script}
        slurm.set(job, "RUNNING", StartTime=int(time.time()) - 60, **fields)
        recording.run_process(["python", "-S", script], folder / "tied")
    _add_host(recording, folder)

    # Those two jobs, and those two processes, fit this run equally well.
    log = write(folder / "tied" / "losses.csv", "step,loss\n1,0.5\n2,0.4\nx,y,z\n3,0.3\n")
    recording.send("POST", "/runs", name="tied", host="cluster", logs=[str(log)])
    _watch_as_operator(recording, folder)


def _watch_as_operator(recording, folder):
    send, operator = recording.send, recording.operator
    clone = GitRepo(folder / "project")
    launch = Launcher(folder)
    recording.callback(launch.stop)
    clone.commit({"config.yaml": "lr: 0.1\n"})
    pid = launch(f"PATH={recording.path} python -S train.py --config config.yaml")

    send("POST", "/users/operator/grants", host="cluster", folder=str(clone.folder))
    send("POST", "/runs", operator, name="granted", host="cluster", pid=pid)
    recording.until("/runs/granted", lambda run: run["rows"] and run["drift"]["state"] == "in_sync")
    rule = {"name": "loss is high", "when": 'metric["loss"] > 9'}
    send("POST", "/runs/granted/rules/entries", operator, kind="alert", rule=rule)
    send("PUT", "/runs/granted/alerts", operator, follow=True)
    send("POST", "/runs/granted/silence", hours=1)


def _add_host(recording, folder):
    sshd = Sshd(recording.children, folder / "sshd")
    authority = new_key(folder / "authority")
    (recording.home / ".ssh" / "known_hosts").write_text(f"@cert-authority 127.0.0.1 {authority}")
    public = sshd.folder / "host_key.pub"
    keygen("-s", folder / "authority", "-I", "cluster", "-h", "-n", "127.0.0.1", public)
    sshd.stop()
    sshd.extra_config = (
        f"HostCertificate {sshd.folder}/host_key-cert.pub\n"
        f"SetEnv PATH={folder / 'slurm'}:{recording.path}"
    )
    sshd.start()
    sshd.authorized_keys.write_text(new_key(folder / "key", passphrase=PASSWORD))
    line = f"ssh -i {folder / 'key'} {address(sshd)}"
    recording.send("POST", "/hosts", name="cluster", line=line, passphrase=PASSWORD)
