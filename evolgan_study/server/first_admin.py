"""The admin account that the first `serve` or `demo` creates."""

from django.conf import settings
from django.contrib.auth.models import User

from evolgan_study.embedded import read_or_create_secret

USERNAME = "admin"
PASSWORD_FILE_NAME = "admin-password.txt"


def create_first_admin() -> bool:
    """Create an admin with a generated password, unless one exists or USERNAME is in use. Return whether it did."""
    if User.objects.filter(is_superuser=True).exists() or User.objects.filter(username=USERNAME).exists():
        return False
    User.objects.create_superuser(USERNAME, password=read_or_create_secret(settings.DATA_DIR / PASSWORD_FILE_NAME, 12))
    return True


def format_sign_in_hint(show_password: bool) -> str:
    """Return the end of a sentence that starts with "Sign in"."""
    path = settings.DATA_DIR / PASSWORD_FILE_NAME
    admin = User.objects.filter(username=USERNAME).first()
    if not (admin and path.exists() and admin.check_password(password := path.read_text().strip())):
        return "with your own account (changepassword resets a password)"
    return f"as {USERNAME} with password {password}" if show_password else f"as {USERNAME}; the password is in {path}"
