"""The style sheets define exactly the classes and design tokens that the templates and scripts use."""

import re

from django.conf import settings

TEMPLATE_TAG = r"\{\{.*?\}\}|\{%.*?%\}"
# Classes that come from a variable: a state, a message level, a result status, an include's size, Django's forms.
VARIABLE_CLASSES = {
    *("open", "paused", "running", "done", "failed"),
    *("success", "confirmatory", "exploratory", "short", "errorlist"),
}


def read_assets(pattern):
    return "\n".join(path.read_text(encoding="utf-8") for path in settings.ASSETS_DIR.glob(pattern))


def get_template_classes():
    templates, classes = read_assets("templates/**/*.html"), set()
    for value in re.findall(rf'class="((?:{TEMPLATE_TAG}|[^"])*)"', templates):
        classes.update(re.sub(TEMPLATE_TAG, " ", value).split())
        for choices in re.findall(r"""yesno:['"]([^'"]*)""", value):
            classes.update(choices.replace(",", " ").split())
    return classes | set(re.findall(r"\{% block \w*class %\}([\w-]+)", templates))


def test_the_defined_classes_are_those_in_use():
    selectors = " ".join(re.findall(r"([^{}]*)\{", re.sub(r"(?s)/\*.*?\*/", "", read_assets("static/css/*.css"))))
    defined_classes = set(re.findall(r"\.([a-z][\w-]*)", selectors))
    scripts = read_assets("static/js/**/*.js")
    assigned_classes = " ".join(re.findall(r'(?:className(?::| =) |classList\.\w+\()"([^"]*)"', scripts)).split()
    selected_classes = set(re.findall(r'"(?:button|div|input)?\.([a-z][\w-]*)', scripts)) - {"png", "zip"}

    used_classes = get_template_classes() | set(assigned_classes) | VARIABLE_CLASSES

    assert sorted(defined_classes - used_classes) == []
    assert sorted(selected_classes - used_classes) == []
    # A class that a script selects needs no rule.
    assert sorted(used_classes - defined_classes - selected_classes) == []


def test_the_defined_design_tokens_are_those_in_use():
    styles = read_assets("static/css/*.css")

    assert set(re.findall(r"(--[\w-]+):", styles)) == set(re.findall(r"var\((--[\w-]+)", styles))
