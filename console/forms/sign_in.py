"""The sign-in form, which limits the rate of password attempts."""

from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from console.permissions import Actor
from console.services.accounts import record_lockout, record_sign_in
from raters.throttle import count_attempt, reset_attempts

MAX_ATTEMPTS = 10


class SignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        assert self.request is not None
        username = self.cleaned_data.get("username", "")
        # Attempts are counted per IP address and username, so that guesses from elsewhere cannot lock an account out.
        throttle_scope = f"sign in as {username}"
        if (attempt_count := count_attempt(self.request, throttle_scope)) > MAX_ATTEMPTS:
            # Only an existing username is logged. Any other value may be a password typed into the wrong field.
            if attempt_count == MAX_ATTEMPTS + 1 and (user := User.objects.filter(username=username).first()):
                record_lockout(Actor(user.username, user), MAX_ATTEMPTS)
            raise ValidationError("Too many attempts. Please wait five minutes.")
        cleaned_data = super().clean()
        if self.get_user():
            record_sign_in(Actor.from_user(self.get_user()))
            reset_attempts(self.request, throttle_scope)
        return cleaned_data
