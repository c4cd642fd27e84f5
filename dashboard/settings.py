"""Django's and Celery's settings. Users set only the variables that `environment` reads."""

import hmac
from pathlib import Path

import environ

from dashboard import environment

_ENVIRONMENT = environment.read()
_PACKAGE = Path(__file__).resolve().parent

DATA_DIR = _ENVIRONMENT.data
PUBLIC_URL = _ENVIRONMENT.public_url
EMAIL_URL = _ENVIRONMENT.email_url
INSTANCE_SECRET = _ENVIRONMENT.secret
SECRET_KEY = hmac.new(INSTANCE_SECRET.encode(), b"sessions", "sha256").hexdigest()

DEBUG = False
ALLOWED_HOSTS = ["*"]
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.forms",
    "django_htmx",
    "ninja",
    "runs.accounts",
    "runs.audit",
    "runs.hosts",
    "runs",
    "runs.tailing",
    "runs.series",
    "runs.alerts",
    "configsync",
    "configsync.evidence",
    "configsync.pushes",
    "dashboard",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.pages.middleware.content_security_policy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dashboard.pages.middleware.SignInRequired",
    "dashboard.pages.middleware.NamedErrors",
]

ROOT_URLCONF = "dashboard.urls"
AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "sign_in"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

DATABASES = {"default": environ.Env.db_url_config(_ENVIRONMENT.database_url)}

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
                "dashboard.pages.masthead",
            ],
        },
    }
]

FORM_RENDERER = "dashboard.pages.forms.SiteForms"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

# `runs` reaches `configsync` only through these lists.
RUN_WATCHERS = [
    "runs.tailing.watcher.LogWatcher",
    "runs.output.OutputWatcher",
    "runs.alerts.watcher.PulseWatcher",
    "configsync.watcher.ConfigWatcher",
    "configsync.evidence.watcher.EvidenceWatcher",
]
RUN_ATTACHERS = ["configsync.attach.attach"]
OUTPUT_MASKERS = ["configsync.secrets.masker"]

CELERY_BROKER_URL = _ENVIRONMENT.redis_url
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "default"
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
_SWEEP_SECONDS = {
    "runs.hosts.tasks.sweep": 5,
    "runs.series.tasks.sweep": 60,
    "runs.alerts.tasks.sweep": 5,
    "runs.tasks.sweep": 10,
    "configsync.tasks.sweep": 2,
    "configsync.evidence.tasks.sweep": 3,
    "configsync.pushes.tasks.sweep": 10,
}
# Sweeps expire, or beat would pile them up while the workers are down.
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds * 2}}
    for task, seconds in _SWEEP_SECONDS.items()
}
