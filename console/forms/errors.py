"""Show a UserError on a form."""

from collections.abc import Mapping

from django.forms import BaseForm

from evolgan_core.errors import UserError


def add_user_error(form: BaseForm, error: UserError, field_names: Mapping[str, str] | None = None) -> None:
    """Add each of `error.errors` to the field that its path names, or to the whole form if it names none.

    The innermost key that matches a field wins. `field_names` maps a key to a field that has a different name.
    """
    for detail in error.errors:
        candidates = ((field_names or {}).get(key, key) for key in reversed(detail.path) if isinstance(key, str))
        form.add_error(next((name for name in candidates if name in form.fields), None), detail.message)
