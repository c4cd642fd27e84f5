"""Finds the trainers among a host's processes and Slurm jobs, each with its files."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from runs.discovery import configs, families, mentions, nearby, procfs, writers
from runs.discovery.candidates import Candidate
from runs.discovery.configs import FoundConfig
from runs.discovery.families import Family
from runs.discovery.log_files import LogFiles, may_be_log, read_texts
from runs.discovery.output_folders import given_folder, layout_around, sweep_around
from runs.discovery.procfs import Process
from runs.discovery.writers import Clue, LogFile, Share
from runs.hosts import slurm
from runs.remote.files import Files

_MAX_LOGS = 8
_MAX_LOOKED_AT = 300
_MAX_CONFIG_GUESSES = 30
_PLAIN_WORD = re.compile(
    r"(?i)(logs?|out|outputs?|runs?|results?|data|experiments?|checkpoints?|ckpts?|tb|csv|wandb"
    r"|tensorboard|lightning_logs|multirun|metrics|loss|losses|progress|history|train|main|src"
    r"|scripts|run|__main__|config|conf|default|base|nohup|stdout|workspace|root|home|tmp|app|code|live"
    r"|exps?|validation|mlruns|(version_|checkpoint-)\d+|(offline-)?run-\d{8}_.*|[0-9a-f]{32}"
    r"|[a-z]{3}\d\d_\d\d-.*|[\d_-]*|.)"
)
_KEEP_OUTPUT = "To keep it, start the trainer as in `python -u train.py 2>&1 | tee train.log`."
_OUTPUT_NOTES = {
    "terminal": f"It prints only to a terminal, so a crash's cause cannot be read. {_KEEP_OUTPUT}",
    "pipe": f"It prints to another program, and no file is known to hold that. {_KEEP_OUTPUT}",
    "discarded": f"What it prints is thrown away, so a crash's cause is lost. {_KEEP_OUTPUT}",
    "deleted": "The file that it prints to has been deleted, so its output cannot be read.",
}
_OUTSIDE_NOTE = "Some of its files lie outside the folders that may be read, and are left out."
_TMUX_NOTE = "For this run, `tmux pipe-pane 'cat >> train.log'` in its window saves what follows."
_BUFFER_NOTE = (
    "Without `-u`, Python holds back what it prints to a file, 8 KiB at a time, so printed metrics "
    "can arrive late. Start the next trainer with `python -u`."
)
_CONDA_NOTE = "`conda run` holds all output until the end, unless given `--no-capture-output`."


@dataclass(frozen=True, slots=True)
class FoundTrainer:
    """Paths are absolute, with links resolved. The command is not masked."""

    # None for a Slurm job that runs on another machine.
    family: Family | None
    slurm_job: str
    slurm_state: str
    command: tuple[str, ...]
    folder: str
    script: str
    logs: tuple[str, ...]
    # It holds its first log open or names it, so that the log is no guess.
    is_log_certain: bool
    # A library's folder for this run alone. Watching it also follows the logs that come later.
    output_folder: str
    output: str
    heartbeat: str
    config: FoundConfig | None
    name: str
    # What could not be found, and why. They hold no paths, so anyone who sees it may read them.
    notes: tuple[str, ...]
    # Where the same process trains its other jobs, as Hydra's `--multirun` does.
    sweep_folder: str = ""

    @property
    def pid(self) -> int | None:
        return self.family.leader.pid if self.family else None

    @property
    def start_ticks(self) -> int | None:
        return self.family.leader.start_ticks if self.family else None

    @property
    def identity(self) -> str:
        return self.family.leader.identity if self.family else f"job {self.slurm_job}"

    @property
    def uses_gpu(self) -> bool:
        return bool(self.family and self.family.uses_gpu)

    @property
    def can_be_watched(self) -> bool:
        return bool(self.logs or self.output_folder)

    @property
    def separate_logs(self) -> list[str]:
        """The logs that watching its output folder does not bring."""
        if not self.output_folder:
            return list(self.logs)
        return [path for path in _outside(self.logs, self.output_folder) if path != self.output]

    @property
    def wrapper_pids(self) -> list[int]:
        """The pid that a shell prints for `./train.sh &` is the script's, not the trainer's."""
        if self.family is None:
            return []
        session = self.family.leader.session
        return [each.pid for each in self.family.ancestors if each.session == session]

    @property
    def paths(self) -> list[str]:
        config = (self.config.path, self.config.source) if self.config else ()
        others = (self.folder, self.script, self.output_folder, self.output, self.heartbeat)
        return [path for path in (*self.logs, *others, *config, self.sweep_folder) if path]

    def limited_to(self, allowed: Collection[str]) -> "FoundTrainer":
        """Without its other paths. Its command line counts as part of its folder."""

        def kept(path: str) -> str:
            return path if path in allowed else ""

        config = self.config if self.config and kept(self.config.path) else None
        hidden = (
            any(path and not kept(path) for path in (*self.logs, self.output))
            or config != self.config
        )
        logs = tuple(filter(kept, self.logs))
        return replace(
            self,
            command=self.command if kept(self.folder) else (),
            folder=kept(self.folder),
            script=kept(self.script),
            logs=logs,
            output_folder=kept(self.output_folder),
            sweep_folder=self.sweep_folder if all(map(kept, self.paths)) else "",
            output=kept(self.output),
            heartbeat=kept(self.heartbeat),
            config=config and replace(config, source=kept(config.source)),
            name=self.name if kept(self.folder) else posixpath.basename(posixpath.dirname(logs[0])),
            notes=(*([_OUTSIDE_NOTE] if hidden else []), *self.notes),
        )


def find_trainers(
    files: Files,
    processes: Sequence[Process],
    jobs: Sequence[slurm.Job] = (),
    *,
    chosen_pid: int | None = None,
    ended_logs: Mapping[str, float] | None = None,
) -> list[FoundTrainer]:
    """Oldest first. Give it the whole table, since it tells trainers' files apart.

    The process `chosen_pid` counts as a trainer whatever it looks like. `ended_logs` gives the
    logs of runs that are over, each with the time at which its own trainer last wrote it.
    """
    candidates = _candidates(files, processes, jobs)
    for candidate in candidates:
        candidate.is_chosen = bool(candidate.family and chosen_pid in candidate.family.pids)
    _read_scripts(files, candidates)
    _read_configs(files, candidates)
    candidates = _without_drivers([each for each in candidates if not _is_idle(each)])
    listings = nearby.list_under(
        files, {root: None for each in candidates for root in _roots(each)}
    )
    held = {path for each in candidates for path in (*each.held, *each.outputs)}
    log_files = LogFiles(files)
    log_files.look_at(path for each in candidates for path in _own_files(each))
    loose = [
        log
        for log in _loose_logs(candidates, listings, held, log_files)
        if log.mtime > (ended_logs or {}).get(log.path, 0) + writers.CLOCK_SLACK_SECONDS
        or any(writers.clue_to(each, log) > Clue.FILENAME for each in candidates)
    ]
    shares = writers.divide([each for each in candidates if not _held_logs(each, log_files)], loose)
    taken = {path for share in shares.values() for path in share.logs}
    spare, found = [log for log in loose if log.path not in taken], []
    for candidate in candidates:
        share = _with_held_logs(candidate, shares.get(candidate, Share()), spare, log_files)
        has_metrics = share.logs and (
            candidate.may_train or log_files.tells_of_training(share.logs)
        )
        # A batch script may hide what it runs, so every job of the account is listed.
        if candidate.surely_trains or has_metrics or candidate.job or candidate.is_chosen:
            trainer = _describe(files, candidate, share, listings, log_files)
            if not trainer.output_folder and set(trainer.logs) <= {trainer.output}:
                trainer = replace(trainer, output_folder=given_folder(files, candidate, candidates))
            found.append(trainer)
    return found


def writes_elsewhere(files: Files, family: Family, folder: str) -> bool:
    """Whether it was told where to write, and that is neither in this folder nor above it."""
    candidate = Candidate.of_family(family, 0)
    _read_scripts(files, [candidate])
    _read_configs(files, [candidate])
    # Such a path is completed only by the trainer.
    if not (told := candidate.told_folders) or re.search(r"[{$%~]", "".join(told)):
        return False
    paths = [folder, *told]
    own, *others = (
        PurePosixPath(real if isinstance(real, str) else path)
        for path, real in zip(paths, files.resolve_many(paths), strict=True)
    )
    return not any(own.is_relative_to(each) or each.is_relative_to(own) for each in others)


def _candidates(
    files: Files, processes: Sequence[Process], jobs: Sequence[slurm.Job]
) -> list[Candidate]:
    boot_time = procfs.boot_time(files) if processes else 0
    found = [Candidate.of_family(family, boot_time) for family in families.group(processes)]
    here = {each.family.slurm_job for each in found if each.family}
    elsewhere = [job for job in jobs if job.state not in slurm.ENDED and job.id not in here]
    scripts = read_texts(files, [job.command for job in elsewhere if job.command.startswith("/")])
    return found + [Candidate.of_job(job, scripts.get(job.command, "")) for job in elsewhere]


def _read_scripts(files: Files, candidates: Sequence[Candidate]) -> None:
    places = {each: each.script_paths() for each in candidates}
    sources = read_texts(files, [path for paths in places.values() for path in paths])
    for candidate, paths in places.items():
        path = next(filter(sources.__contains__, paths), "")
        candidate.set_script(path, sources.get(path, candidate.source))


def _read_configs(files: Files, candidates: Sequence[Candidate]) -> None:
    places = {each: each.config_paths()[:_MAX_CONFIG_GUESSES] for each in candidates}
    texts = read_texts(files, [path for paths in places.values() for path, _ in paths])
    for candidate, paths in places.items():
        if named := next((each for each in paths if each[0] in texts), None):
            candidate.config, candidate.config_place = named
            candidate.mentions += mentions.in_config(texts[candidate.config])


def _is_idle(candidate: Candidate) -> bool:
    has_clues = candidate.may_train or candidate.named_paths or _own_files(candidate)
    return not (has_clues or candidate.is_chosen)


def _without_drivers(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Of a program and one that it started, only one is the trainer."""
    by_pid = {pid: each for each in candidates if each.family for pid in each.family.pids}
    dropped = set()
    for child in candidates:
        above = (by_pid.get(each.pid) for each in child.family.ancestors) if child.family else ()
        parent = next(filter(None, above), None)
        if parent is None or not child.has_signs_of_training:
            continue
        if parent.surely_trains and not (child.surely_trains or child.holds_metrics):
            dropped.add(child)
        elif not parent.holds_metrics:
            dropped.add(parent)
    return [each for each in candidates if each not in dropped]


def _roots(candidate: Candidate) -> list[str]:
    """Listing folders costs the most, so it is done only where a trainer may be."""
    if not candidate.has_signs_of_training:
        return [] if candidate.only_reads else candidate.argument_paths
    named = [
        posixpath.dirname(each) if may_be_log(each) else each for each in candidate.own_folders
    ]
    return [*named, *candidate.working_folders]


def _own_files(candidate: Candidate) -> list[str]:
    return [*candidate.outputs, *candidate.held]


def _loose_logs(
    candidates: Sequence[Candidate],
    listings: nearby.Listings,
    held: Collection[str],
    log_files: LogFiles,
) -> list[LogFile]:
    """The logs that no process holds open, and that one of the candidates may have written."""
    seen = []
    for folder, entries in listings.items():
        oldest = sorted((each for each in entries if not each.is_dir), key=lambda each: each.mtime)
        for entry in oldest:
            if may_be_log(path := posixpath.join(folder, entry.name)) and path not in held:
                made_at = next((each.mtime for each in oldest if each is not entry), None)
                seen.append(LogFile(path, entry.mtime, made_at))
    seen.sort(key=lambda log: -log.mtime)
    searching = [each for each in candidates if _roots(each)]
    wanted = [
        log
        for log in seen[: _MAX_LOOKED_AT * 10]
        if any(writers.clue_to(each, log) for each in searching)
    ][:_MAX_LOOKED_AT]
    log_files.look_at(log.path for log in wanted)
    # A process may hold the same file open under another path, through a link.
    return [
        log
        for log in wanted
        if log_files.is_log(log.path) and log_files.real_path(log.path) not in held
    ]


def _held_logs(candidate: Candidate, log_files: LogFiles) -> list[str]:
    """Those made for metrics. A buffered one may still be empty."""
    return [
        path
        for path in candidate.held
        if log_files.is_table(path) or (candidate.may_train and log_files.is_unstarted(path))
    ]


def _with_held_logs(
    candidate: Candidate, share: Share, spare: Sequence[LogFile], log_files: LogFiles
) -> Share:
    """A log made for metrics is preferred. Failing that, the metrics are read from its output."""
    if held := _held_logs(candidate, log_files):
        # A script names its default log even where this trainer was told to write another.
        named = [
            log.path
            for log in spare
            if writers.clue_to(candidate, log) is Clue.PATH
            and writers.has_changed(candidate, log)
            and _filename(log.path) not in map(_filename, held)
        ]
        return Share([*held, *filter(log_files.is_table, named)], Clue.PATH)
    if tables := [path for path in share.logs if log_files.is_table(path)]:
        return Share(tables, share.clue, share.is_contested)
    if awaited := [path for path in candidate.log_arguments if not log_files.is_log(path)]:
        return Share(awaited, Clue.PATH)
    if printed := list(filter(log_files.has_printed_metrics, _own_files(candidate))):
        return Share(printed[:1], Clue.PATH)
    printed = list(filter(log_files.has_printed_metrics, share.logs))
    return Share(printed[:1], share.clue, share.is_contested)


def _describe(
    files: Files,
    candidate: Candidate,
    share: Share,
    listings: nearby.Listings,
    log_files: LogFiles,
) -> FoundTrainer:
    family, job = candidate.family, candidate.job
    logs = sorted(share.logs, key=lambda path: bool(re.search(r"eval|val|test", _filename(path))))
    texts = (path for path in candidate.held if log_files.is_text(path))
    output = next(iter(candidate.outputs), "") or next(texts, "")
    layout = layout_around(files, candidate, logs[0], output, listings) if logs else None
    config = configs.find(files, candidate, logs, listings, layout)
    name, heartbeat = _name(candidate, logs, config), _heartbeat(candidate, logs, listings)
    log_files.look_at(logs)
    if layout:
        logs = [*layout.log_paths, *_outside(map(log_files.real_path, logs), layout.folder)]
    log_files.look_at(logs)
    return FoundTrainer(
        family=family,
        slurm_job=job.id if job else family.slurm_job if family else "",
        slurm_state=job.state if job else "",
        command=candidate.command,
        folder=candidate.folder,
        script=candidate.script,
        logs=(*dict.fromkeys(map(log_files.real_path, logs[:_MAX_LOGS])),),
        is_log_certain=share.clue >= Clue.OWN_FOLDER and not share.is_contested,
        output_folder=layout.folder if layout else "",
        sweep_folder=sweep_around(files, candidate, layout.folder) if layout else "",
        output=output,
        heartbeat=heartbeat,
        config=config,
        name=name,
        notes=(*_notes(candidate, share, config, is_printed=not logs or output in logs),),
    )


def _outside(paths: Iterable[str], folder: str) -> list[str]:
    return [path for path in paths if not path.startswith(f"{folder}/")]


def _heartbeat(candidate: Candidate, logs: Sequence[str], listings: nearby.Listings) -> str:
    folder = posixpath.dirname(logs[0]) if logs else ""
    names = (
        each.name
        for each in listings.get(folder, ())
        if re.fullmatch(r"heartbeat(\.json|\.txt)?", each.name)
        and each.mtime > candidate.started_at
    )
    return next((posixpath.join(folder, name) for name in names), "")


def _filename(path: str) -> str:
    return posixpath.basename(path).lower()


def _name(candidate: Candidate, logs: Sequence[str], config: FoundConfig | None) -> str:
    """The first word that says more than `logs` or `train` do."""
    names = [each.value for each in candidate.mentions if each.is_run_name]
    if candidate.job:
        names.append(f"{posixpath.splitext(candidate.job.name)[0]}-{candidate.job.id}")
    given = [f"{each}/" for each in candidate.output_arguments if each in candidate.own_folders]
    for log in (*logs[:1], *given):
        if log.startswith(f"{candidate.folder}/"):
            names += reversed(log.removeprefix(candidate.folder).split("/")[:-1])
        else:
            names += reversed(log.split("/")[-3:-1])
    if config and not config.is_dump:
        names.append(posixpath.splitext(posixpath.basename(config.path))[0])
    script = posixpath.splitext(posixpath.basename(candidate.script))[0]
    names += filter(None, [script, posixpath.basename(candidate.folder)])
    return next((each for each in names if not _PLAIN_WORD.fullmatch(each)), script or "run")


def _notes(
    candidate: Candidate, share: Share, config: FoundConfig | None, *, is_printed: bool
) -> Iterable[str]:
    if share.is_contested and share.logs:
        yield "Another trainer fits this log equally well, so either or both may be writing it."
    elif share.is_contested:
        yield "Several logs near it are growing, and nothing shows which of them is its own."
    elif not share.logs:
        yield "Tailboard has found no metrics from it yet."
    elif share.clue < Clue.OWN_FOLDER:
        yield "It does not hold its log open. This is the one in its folder that fits it best."
    if is_printed and candidate.family and candidate.outputs and _buffers(candidate.family.main):
        yield _BUFFER_NOTE
    if config and config.is_guess:
        yield "Nothing names its config. This is the only one beside its files."
    if candidate.family and not candidate.outputs:
        kind, family = candidate.stdout.kind, candidate.family
        if kind == "pipe" and any(map(_is_conda_run, family.ancestors)):
            yield _CONDA_NOTE
        elif kind in _OUTPUT_NOTES:
            yield _OUTPUT_NOTES[kind]
        if kind == "terminal" and "TMUX" in family.main.variables:
            yield _TMUX_NOTE
    elif candidate.family and candidate.family.stderr.kind in ("terminal", "discarded"):
        yield "Its errors do not reach its output file. To keep a crash's cause, add `2>&1`."


def _buffers(process: Process) -> bool:
    is_python = "python" in posixpath.basename(process.arguments[0])
    return (
        is_python and "-u" not in process.arguments and "PYTHONUNBUFFERED" not in process.variables
    )


def _is_conda_run(process: Process) -> bool:
    return "run" in process.arguments and any(w.endswith("conda") for w in process.arguments[:2])
