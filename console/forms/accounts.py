"""Forms that create an account or set its password."""

from typing import Any

from django import forms
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm, UserCreationForm

from console.permissions import Role

PASSWORD_HELP = "At least 10 characters, and not a common one."


class ConciseFormMixin(forms.BaseForm):
    """Replaces Django's long help texts, and stops the first field from taking the focus."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.help_text = PASSWORD_HELP if name.endswith("password1") else ""
            field.widget.attrs.pop("autofocus", None)


class AccountForm(ConciseFormMixin, UserCreationForm):
    role = forms.ChoiceField(choices=[(role.value, role.label) for role in (Role.RESEARCHER, Role.ADMIN)])
    field_order = ["username", "role"]


class ResetPasswordForm(ConciseFormMixin, SetPasswordForm):
    """An admin sets another account's password."""


class OwnPasswordForm(ConciseFormMixin, PasswordChangeForm):
    """A user changes their own password, and must enter the current one."""
