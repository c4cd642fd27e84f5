from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac


class Role(models.TextChoices):
    """In rising order: each role can do all that the ones before it can."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class User(AbstractBaseUser):
    name = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    is_owner = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)
    # Raising this number ends all of the user's sessions.
    session_version = models.IntegerField(default=0)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = "name"

    # Not stored: the label of the request-only token through which the user acts just now.
    request_only_token = ""

    def get_session_auth_hash(self) -> str:
        """Django ends a session once this differs from its value at sign-in."""
        of_password = super().get_session_auth_hash()
        if not self.session_version:
            # Sessions from before an upgrade hold this value.
            return of_password
        salt = f"session version {self.session_version}"
        return salted_hmac(salt, of_password, algorithm="sha256").hexdigest()

    def can(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    @property
    def is_operator(self) -> bool:
        return self.can(Role.OPERATOR)

    @property
    def is_admin(self) -> bool:
        return self.can(Role.ADMIN)

    @property
    def has_password(self) -> bool:
        return bool(self.password) and self.has_usable_password()


class Purpose(models.TextChoices):
    # Handed over directly. Opening it signs in.
    SIGN_IN = "sign_in"
    # Mailed. Opening it only shows a form, since mail scanners open links too.
    PASSWORD = "password"


class Link(models.Model):
    """A one-time link. Using it deletes it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="links")
    purpose = models.CharField(max_length=10, choices=Purpose)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class TokenScope(models.TextChoices):
    """How much of its user's role a token has."""

    FULL = "full", "Full"
    REQUEST_ONLY = "request_only", "Request-only"
    READ_ONLY = "read_only", "Read-only"


class Token(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    # The token's first characters, to tell it from others.
    hint = models.CharField(max_length=10)
    created_at = models.DateTimeField(auto_now_add=True)
    used_at = models.DateTimeField(null=True)
    scope = models.CharField(
        max_length=20, choices=TokenScope, default=TokenScope.FULL, db_default=TokenScope.FULL
    )
    expires_at = models.DateTimeField(null=True)
    # The token that made this one, where revoking that one must revoke this one too.
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="+")

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Grant(models.Model):
    """A folder under which an operator may add runs."""

    user = models.ForeignKey(User, models.CASCADE, related_name="grants")
    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="grants")
    folder = models.TextField()
    # The folder with its links resolved, once: the user may be able to turn it into a link later.
    # Empty until the host has been asked.
    real_folder = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint("user", "host", "folder", name="one_grant_a_folder")]


class Attempts(models.Model):
    """How often something throttled was tried since `started_at`."""

    digest = models.CharField(max_length=64, primary_key=True)
    count = models.IntegerField(default=0)
    started_at = models.DateTimeField(db_index=True)


class SecondFactor(models.Model):
    """A user's authenticator app, and the recovery codes that stand in for it."""

    user = models.OneToOneField(
        User, models.CASCADE, primary_key=True, related_name="second_factor"
    )
    sealed_key = models.BinaryField()
    # The 30-second step of the last code that was accepted, so that no code works twice.
    last_step = models.BigIntegerField()
    # Wrong codes since the last right one.
    failures = models.IntegerField(default=0)
    # Of the unused codes.
    recovery_digests = models.JSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)


class SignInPolicy(models.Model):
    """The table has at most one row."""

    admins_need_second_factor = models.BooleanField(default=False)

    @classmethod
    def load(cls) -> "SignInPolicy":
        return cls.objects.first() or cls(pk=1)


class IdentityProvider(models.Model):
    """The OpenID Connect provider for single sign-on. The table has at most one row."""

    # What the sign-in button calls it.
    name = models.CharField(max_length=60)
    issuer = models.TextField()
    client_id = models.TextField()
    sealed_client_secret = models.BinaryField(default=b"")
    # In lower case. With none, single sign-on adds no users.
    allowed_domains = models.JSONField(default=list)
    default_role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    # Only the owner may then sign in with a password.
    replaces_passwords = models.BooleanField(default=False)


class Identity(models.Model):
    """Who a user is at an identity provider. An address can change hands, but a subject cannot."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="identity")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)
    # Only for showing. Empty unless the provider had verified it.
    email = models.EmailField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint("issuer", "subject", name="one_user_a_subject")]
