"""Django's and Celery's settings. Users set only the variables that `environment` reads."""

import hmac
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import environ

from dashboard import environment

_ENVIRONMENT = environment.read()
_PACKAGE = Path(__file__).resolve().parent

DATA_DIR = _ENVIRONMENT.data
PUBLIC_URL = _ENVIRONMENT.public_url
EMAIL_URL = _ENVIRONMENT.email_url
PING_URL = _ENVIRONMENT.ping_url
PROVIDER_URLS = _ENVIRONMENT.provider_urls
INSTANCE_SECRET = _ENVIRONMENT.secret
SECRET_KEY = hmac.new(INSTANCE_SECRET.encode(), b"sessions", "sha256").hexdigest()

DEBUG = False
# Links are built from PUBLIC_URL, never from the request, so any name may reach the server.
ALLOWED_HOSTS = ["*"]
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False

_PUBLIC = urlsplit(PUBLIC_URL)
CSRF_TRUSTED_ORIGINS = [f"{_PUBLIC.scheme}://{_PUBLIC.netloc}"]
CSRF_FAILURE_VIEW = "dashboard.pages.failures.csrf_failed"
# Browsers share cookies between the ports of one name, as between the demo and an instance.
SESSION_COOKIE_NAME = (
    f"tailboard-{hmac.new(SECRET_KEY.encode(), b'cookie', 'sha256').hexdigest()[:8]}"
)
if _PUBLIC.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _PUBLIC.netloc
    # Monitors and the commands on the server itself do not pass through the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$", r"^api/"]
    SECURE_HSTS_SECONDS = 30 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.forms",
    "ninja",
    "runs.accounts",
    "runs.audit",
    "runs.hosts",
    "runs",
    "runs.tailing",
    "runs.series",
    "runs.alerts",
    "runs.trainers",
    "runs.vitals",
    "runs.providers",
    "runs.notes",
    "configsync",
    "configsync.actions",
    "configsync.arming",
    "configsync.checkpoints",
    "configsync.code",
    "configsync.evidence",
    "configsync.gates",
    "configsync.pushes",
    "configsync.scanning",
    "dashboard",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.pages.middleware.content_security_policy",
    "dashboard.middleware.read_chunked_body",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "dashboard.pages.middleware.SignInRequired",
    "dashboard.pages.middleware.NamedErrors",
    "dashboard.pages.failures.DatabaseOutage",
]

# Workers only make links to pages, and loading the API would cost each a second and 35 MB.
_IS_WORKER = _ENVIRONMENT.service in ("follow", "backfill", "default")
ROOT_URLCONF = "dashboard.pages.urls" if _IS_WORKER else "dashboard.urls"
AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "sign_in"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

_DATABASE = environ.Env.db_url_config(_ENVIRONMENT.database_url)
_POOL = {"min_size": 1, "timeout": 5, "reconnect_timeout": 2, "max_idle": 10}
DATABASES = {
    "default": {
        **_DATABASE,
        "ENGINE": "runs.database",
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            "connect_timeout": 5,
            **_DATABASE.get("OPTIONS", {}),
            "pool": {**_POOL, "max_size": _ENVIRONMENT.pool_size},
        },
    }
}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel holds the templates inside the package, and a checkout beside it.
        "DIRS": [_PACKAGE / "templates", _PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.templatetags.static",
                "dashboard.pages.tags",
                "dashboard.pages.navbar",
                "dashboard.pages.runs.tags",
            ],
        },
    }
]

FORM_RENDERER = "dashboard.pages.tags.SiteForms"

# The address changes whenever a static file does, so a browser may keep the files for good.
_STATIC_FILES = sorted(path for path in (_PACKAGE / "static").rglob("*") if path.is_file())
STATIC_URL = f"/static/{zlib.crc32(b''.join(map(Path.read_bytes, _STATIC_FILES))):08x}/"
WHITENOISE_MAX_AGE = 365 * 86400
WHITENOISE_USE_FINDERS = True

# `runs` reaches `configsync` only through these settings.
RUN_WATCHERS = [
    "runs.tailing.log_watcher.LogWatcher",
    "runs.tailing.output.OutputWatcher",
    "runs.status.heartbeat.HeartbeatWatcher",
    "configsync.config_watcher.ConfigWatcher",
]
# `runs` may not import `configsync`, and calls it through these paths.
CONFIG_SETUP = "configsync.sources.setup"
TRAINER_HINTS = "configsync.evidence.processes.hints"
RUN_COPIERS = [
    "configsync.sources.setup.copy",
    "configsync.drift.deliberate_overrides.copy",
    "configsync.pushes.policies.copy",
    "configsync.evidence.processes.copy",
]
OUTPUT_MASKER = "configsync.snapshots.secret_values.masker"
STORED_TEXT_MASKERS = "configsync.pushes.redaction.maskers"

# The worker that polls a host runs these beside its polls, on the same connection.
HOST_WATCHERS = [
    "runs.groups.service.PatternWatcher",
    "runs.folder_watcher.FolderWatcher",
    "runs.trainers.process_watcher.ProcessWatcher",
    "runs.trainers.job_watcher.JobWatcher",
    "configsync.clone_watcher.CloneWatcher",
    "configsync.scanning.automatic.NewTrainerWatcher",
    "runs.vitals.gpu_watcher.GpuWatcher",
    "runs.vitals.usage_watcher.UsageWatcher",
    "runs.vitals.disk_watcher.DiskWatcher",
]

CELERY_BROKER_URL = _ENVIRONMENT.redis_url
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "default"
CELERY_TASK_ROUTES = {
    "runs.hosts.tasks.follow": {"queue": "follow"},
    "runs.tailing.tasks.backfill_log": {"queue": "backfill"},
}
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
# A worker waits for a lost Redis to return. A sender does not wait, because the periodic tasks
# find the work whose message was never sent.
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CHANNEL_ERROR_RETRY = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_TASK_PUBLISH_RETRY = False
_PERIODIC_TASK_SECONDS = {
    "runs.hosts.tasks.sweep": 5,
    "runs.series.tasks.sweep": 60,
    "runs.alerts.tasks.sweep": 5,
    "runs.tasks.sweep": 5,
    "runs.tasks.correct_group_paths": 600,
    "runs.tasks.expire_vitals": 3600,
    "configsync.tasks.sweep": 2,
    "configsync.evidence.tasks.sweep": 3,
    "configsync.pushes.tasks.sweep": 10,
    "dashboard.tasks.ping": 60,
    "dashboard.tasks.apply_retention": 3600,
    "dashboard.tasks.mail_summaries": 60,
}
# Periodic tasks expire, or the scheduler would pile them up while the workers are down.
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds * 2}}
    for task, seconds in _PERIODIC_TASK_SECONDS.items()
}
