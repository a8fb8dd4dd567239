from argparse import ArgumentParser
from typing import Any

from console.forms.sample_size import BudgetForm, SampleSizeForm, select_planner_forms
from console.management.base import ProductCommand
from console.terminal import format_table
from evolgan_core.errors import ErrorDetail, raise_if_errors


class Command(ProductCommand):
    help = (
        "Compute how many raters, scenes and votes are needed to detect a preference. "
        "With --votes, --conditions or --scenes, compute the precision of the scores that a vote budget gives."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        for name, field in (SampleSizeForm.base_fields | BudgetForm.base_fields).items():
            parser.add_argument(f"--{name}", help=f"{field.label} (default {field.initial})".replace("%", "%%"))

    def handle(self, *_: Any, **options: Any) -> None:
        forms = select_planner_forms({name: value for name, value in options.items() if value is not None})
        errors_by_name = {name: errors for form in forms for name, errors in form.errors.as_data().items()}
        raise_if_errors(
            ErrorDetail((f"--{name}",), error.code or "invalid", error.messages[0])
            for name, (error, *_) in errors_by_name.items()
        )
        for form in forms:
            self.write_line(format_table(form.build_table()))
