"""The form that imports a pack."""

from django import forms


class ImportForm(forms.Form):
    slug = forms.SlugField(
        label="New slug", required=False, max_length=50, help_text="Only if a study here already has the same one."
    )
