"""A process family or a Slurm job that may be a trainer, and the clues to where its files are."""

import math
import posixpath
import re
from dataclasses import dataclass, field

from runs.caching import cached_property
from runs.config_names import may_be_config
from runs.discovery import mentions, procfs, programs
from runs.discovery.families import Destination, Family
from runs.discovery.log_files import has_table_name, may_be_log
from runs.discovery.mentions import Mention
from runs.hosts.slurm import QUEUED, Job

_TRAINING_NAME = re.compile(
    r"(?i)train|fine_?-?tun|self_?-?play|(?<![a-z])(fit|sft|dpo|grpo|ppo|dqn|sac|td3)(?![a-z])"
)
_TRAINING_CALL = re.compile(r"\.(backward|fit|train|learn|apply_gradients|apply_updates)\(")
_WRITING_CODE = re.compile(
    r"""open\(.*["'][aw][bt+]?["']|\.write_text\(|\.to_csv\(|\b(torch|jax|tensorflow|hydra)\b"""
)
_READER_NAME = re.compile(
    r"(?i)(?<![a-z])(plot|monitor|watch|watchdog|watcher|view|viewer|serve|server|dash|dashboard"
    r"|tail|sync|upload|follow|report)(?![a-z])"
)
_CONFIG_FLAG = re.compile(r"@|c|(cfg|conf|configs?)([-_]?(file|path))?")
_CONFIG_WORD = re.compile(r"conf|cfg|param|hyp|yaml|toml|recipe|setting|gin")
# Such a file describes the input or a part of the job, and not the experiment.
_INPUT_NAME = re.compile(
    r"data|cache|pretrained|tokenizer|vocab|resume|init|load|deepspeed|ds_|fsdp|accelerate"
    r"|_or_path|(train|valid\w*|val|test|eval)[-_](file|dir|path)"
)
_OUTPUT_NAME = re.compile(r"out|log|save|dir|run|exp|result|ckpt|checkpoint|work|metric|project")
_OUTPUT_FLAG = re.compile(r"(\w+\.)?(o|out|output|log|logging|run|exp|work)[._-]?(dir|folder)?")
_OUTPUT_FOLDER = re.compile(r"(\w+\.)?(out|output)[._-]?(dir|folder)")
_NO_CONFIG = re.compile(r"(?i)pyproject\.toml|tailboard\.toml|\.env|kernel-.*|.*heartbeat.*")
# Too much else is written in these for a file there to say anything.
_SHARED_FOLDER = re.compile(
    r"/|/(tmp|var|var/tmp|var/log|home|mnt|opt)|/(proc|sys|dev|usr|etc)(/.*)?"
)


@dataclass(eq=False)
class Candidate:
    """The fields from `script` on are filled in first, since the properties are worked out once."""

    family: Family | None
    job: Job | None
    # As it was started, with any launcher.
    command: tuple[str, ...]
    # The script or module, and its own arguments.
    invocation: tuple[str, ...]
    # Where a relative path may start: its working folder, and any that it has left.
    folders: list[str]
    # Unix time, by the host's clock.
    started_at: float
    outputs: list[str]
    mentions: list[Mention] = field(default_factory=list)
    # A user says that it is a trainer.
    is_chosen: bool = False
    script: str = ""
    source: str = ""
    config: str = ""
    # Whether the command line, a variable or the script names the config.
    config_place: str = ""

    @classmethod
    def of_family(cls, family: Family, boot_time: float) -> "Candidate":
        main = family.main
        invocation = programs.invocation(main.arguments)
        # A notebook's kernel is only given the file that says how to reach it.
        words = () if "ipykernel" in invocation[0] else invocation[1 + (invocation[0] == "-c") :]
        variables = [
            Mention(name.lower(), value, "command")
            for name, value in main.variables.items()
            if procfs.PATH_VARIABLE.fullmatch(name) and not name.startswith(("XDG_", "PKG_"))
        ]
        folders = [main.folder, main.variables.get("PWD", ""), family.leader.folder]
        return cls(
            family,
            None,
            family.leader.arguments,
            invocation,
            [*dict.fromkeys(each for each in folders if main.folder and each.startswith("/"))],
            boot_time + family.leader.start_ticks / procfs.TICKS_PER_SECOND,
            family.outputs,
            [*variables, *mentions.in_arguments(words)],
            source=invocation[1] if invocation[0] == "-c" and invocation[1:] else "",
        )

    @classmethod
    def of_job(cls, job: Job, batch_script: str) -> "Candidate":
        array, _, task = job.id.partition("_")
        variables = {"SLURM_SUBMIT_DIR": job.folder, "SLURM_JOB_NAME": job.name}
        if task:
            variables |= {"SLURM_ARRAY_JOB_ID": array, "SLURM_ARRAY_TASK_ID": task}
        else:
            variables |= {"SLURM_JOB_ID": job.id, "SLURM_JOBID": job.id}
        folder, words = mentions.batch_command(batch_script, job.folder, variables)
        return cls(
            None,
            job,
            (job.command or job.name,),
            tuple(words or [job.name]),
            [folder] if folder.startswith("/") else [],
            job.start_time if job.start_time and job.state not in QUEUED else math.inf,
            [*dict.fromkeys(filter(None, (job.output, job.error_output)))],
            mentions.in_arguments(words[1:]),
        )

    @property
    def folder(self) -> str:
        return next(iter(self.folders), "")

    @property
    def is_queued(self) -> bool:
        return self.job is not None and self.job.state in QUEUED

    @cached_property
    def held(self) -> list[str]:
        """The files that it holds open for writing, of those that may be logs."""
        return list(filter(may_be_log, self.family.written_files)) if self.family else []

    @cached_property
    def holds_metrics(self) -> bool:
        return any(map(has_table_name, self.held))

    @property
    def has_signs_of_training(self) -> bool:
        return self.may_train or self.holds_metrics

    @property
    def stdout(self) -> Destination:
        if self.family:
            return self.family.stdout
        return Destination("file", self.outputs[0]) if self.outputs else Destination("unknown")

    @cached_property
    def surely_trains(self) -> bool:
        """Whether it counts as a trainer even before it has written any metrics."""
        if self.family and (self.family.uses_gpu or self.family.leader is not self.family.main):
            return True
        # A tool such as `yolo` or `llamafactory-cli` is told to train by its first words.
        verbs = [word for word in self.invocation[1:3] if word in ("train", "fit")]
        named = verbs or _TRAINING_NAME.search(self._program)
        return not self.only_reads and bool(named or _TRAINING_CALL.search(self.source))

    @cached_property
    def may_train(self) -> bool:
        """Whether a file that changes in its folder may be its own."""
        writes = self.job or self.config_place == "command" or _WRITING_CODE.search(self.source)
        return self.surely_trains or self.is_chosen or (bool(writes) and not self.only_reads)

    @cached_property
    def only_reads(self) -> bool:
        return not self.is_chosen and bool(_READER_NAME.search(self._program))

    @property
    def _program(self) -> str:
        return posixpath.basename(self.invocation[0])

    def script_paths(self) -> list[str]:
        """Where its script may be, the likeliest place first."""
        program = self.invocation[0]
        if program.endswith((".py", ".jl", ".R")):
            return self.places_of(program)
        if self.family and not programs.is_interpreter(self.family.main.arguments):
            return []
        if not re.fullmatch(r"[\w.]+", program):
            return []
        module = program.replace(".", "/")
        names = (f"{module}.py", f"{module}/__main__.py", f"src/{module}.py")
        return [path for name in names for path in self.places_of(name)]

    def set_script(self, path: str, source: str) -> None:
        """The path is empty where the script was not found."""
        self.script, self.source = path, source
        self.mentions += mentions.in_script(source)
        # Hydra may have moved it into its output folder. The script was found where it started.
        start = next((each for each in self.folders if path.startswith(f"{each}/")), self.folder)
        has_moved = not self.invocation[0].startswith("/") or self.folder.startswith(f"{start}/")
        self.folders = (
            [*dict.fromkeys([start, self.folder])] if has_moved and start else self.folders[:1]
        )

    def places_of(self, value: str) -> list[str]:
        """The absolute paths that a path in one of its mentions may stand for."""
        if value.startswith("~/") and self.family:
            value = self.family.main.variables.get("HOME", "~") + value[1:]
        starts = [""] if value.startswith("/") else self.folders
        return [posixpath.normpath(posixpath.join(start, value)) for start in starts]

    def config_paths(self) -> list[tuple[str, str]]:
        """Each file that may be its config, the likeliest first, and the place that names it."""
        ranked = []
        for at, mention in enumerate(self.mentions):
            # Of several on a command line, the last overrides the others.
            order = -at if mention.place == "command" else at
            for value in _config_spellings(mention):
                if (rank := _config_rank(mention, value)) is None:
                    continue
                places = self.places_of(value)
                if mention.place == "script" and self.script:
                    beside = posixpath.join(posixpath.dirname(self.script), value)
                    places.append(posixpath.normpath(beside))
                ranked += [(rank, order, path, mention.place) for path in places]
        ranked.sort(key=lambda each: each[:2])
        # Where the file that it was given is gone, the script's default is not its config.
        was_given = bool(ranked) and ranked[0][0] == 0
        return [(path, place) for rank, _, path, place in ranked if rank == 0 or not was_given]

    @cached_property
    def named_files(self) -> set[str]:
        return {posixpath.basename(each.value) for each in self.mentions}

    @cached_property
    def argument_paths(self) -> list[str]:
        """Its arguments that follow no flag, as paths."""
        bare = [each.value for each in self.mentions if each.place == "command" and not each.name]
        places = (path for value in bare for path in self.places_of(value))
        return [path for path in places if path in self.named_paths]

    @cached_property
    def output_arguments(self) -> list[str]:
        """The folders that its command line gives for its output."""
        return [
            path
            for each in self.mentions
            if each.place == "command" and _OUTPUT_FLAG.fullmatch(each.name)
            for path in self.places_of(each.value)
        ]

    @property
    def told_folders(self) -> list[str]:
        """Those that its command line or its config gives for its output, if it names them so."""
        return [
            path
            for each in self.mentions
            if each.place != "script" and _OUTPUT_FOLDER.fullmatch(each.name)
            for path in self.places_of(each.value)
        ]

    @property
    def log_arguments(self) -> list[str]:
        """The logs that its command line names as such, whether or not they exist yet."""
        return [
            self.places_of(each.value)[0]
            for each in self.mentions
            if each.place == "command" and self.may_train and self.folders
            if re.search("log|metric", each.name) and has_table_name(each.value)
        ]

    @cached_property
    def working_folders(self) -> list[str]:
        script_folder = posixpath.dirname(self.script)
        return [each for each in dict.fromkeys((self.folder, script_folder)) if len(each) > 1]

    @cached_property
    def named_paths(self) -> list[str]:
        """The files and folders that it is told to write to."""
        paths = []
        for mention in self.mentions:
            is_bare = mention.place == "command" and len(mention.name) < 2
            says_output = _OUTPUT_NAME.search(mention.name) or mention.value.startswith("/")
            if (is_bare or says_output) and not _INPUT_NAME.search(mention.name):
                # Only the part before a placeholder is known.
                fixed, *rest = re.split(r"[{$%*]", mention.value)
                value = posixpath.dirname(fixed) if rest else fixed
                paths += self.places_of(value) if re.search(r"[A-Za-z]", value) else []
        return [path for path in dict.fromkeys(paths) if not self.is_shared(path)][:40]

    @property
    def held_folders(self) -> list[str]:
        """Those of the files that it holds open, and any that it has moved into."""
        return [*map(posixpath.dirname, self.held), *self.folders[1:]]

    @cached_property
    def own_folders(self) -> list[str]:
        """The folders that it is known to write in, beyond the one that it was started in."""
        holding = [*self.held_folders, *map(posixpath.dirname, self.outputs)]
        # Any program may print to a file in a folder that holds other programs' logs.
        found = dict.fromkeys([*self.named_paths, *(holding if self.has_signs_of_training else ())])
        return [each for each in found if not self.is_shared(each) and each != self.folder]

    def is_shared(self, folder: str) -> bool:
        return bool(_SHARED_FOLDER.fullmatch(folder)) or self.folder.startswith(f"{folder}/")


def _config_spellings(mention: Mention) -> list[str]:
    """`--config small` often stands for a file such as `configs/small.yaml`."""
    value = mention.value
    if mention.place == "script" and "/" not in value and may_be_config(value):
        return [value, f"configs/{value}", f"config/{value}"]
    if may_be_config(value) or mention.place != "command":
        return [value]
    if not _CONFIG_FLAG.fullmatch(mention.name):
        return []
    folders, endings = ("", "configs/", "config/", "conf/"), (".yaml", ".yml", ".toml", ".json")
    return [f"{folder}{value}{ending}" for folder in folders for ending in endings]


def _config_rank(mention: Mention, value: str) -> int | None:
    """Lower is likelier. None for a file that is no config of the experiment."""
    filename = posixpath.basename(value)
    if mention.place == "config" or not may_be_config(value) or _NO_CONFIG.fullmatch(filename):
        return None
    says_config = bool(_CONFIG_WORD.search(f"{mention.name} {value.lower()}"))
    # Data and results are JSON too.
    if value.endswith(".json") and not (says_config or mention.name in ("", "@", "c")):
        return None
    if mention.place == "script":
        is_written = re.search(r"save|dump|out", mention.name)
        return None if is_written else 4 + (not says_config)
    if _CONFIG_FLAG.fullmatch(mention.name):
        return 0
    if _INPUT_NAME.search(mention.name):
        return None
    return 1 if not mention.name else 2 + (not says_config)
