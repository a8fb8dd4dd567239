from django import forms

from console.forms.errors import add_user_error
from evolgan_core.errors import ErrorDetail, UserError


class TrainingForm(forms.Form):
    name = forms.CharField()
    minutes = forms.IntegerField()


def test_each_error_marks_the_field_that_its_path_names_and_omits_the_path():
    form = TrainingForm({"name": "blobs", "minutes": "5"})
    assert form.is_valid()
    error = UserError.from_errors(
        [
            ErrorDetail(("images", 0, "name"), "duplicate", "That name is in use."),
            ErrorDetail(("budget_seconds",), "invalid", "That is too long."),
            ErrorDetail(("folder",), "invalid", "The directory is empty."),
            ErrorDetail((), "invalid", "name: this only looks like a path."),
        ]
    )

    add_user_error(form, error, field_names={"budget_seconds": "minutes"})

    assert form.errors == {
        "name": ["That name is in use."],
        "minutes": ["That is too long."],
        "__all__": ["The directory is empty.", "name: this only looks like a path."],
    }
