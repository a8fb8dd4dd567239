from hypothesis import given, settings
from hypothesis import strategies as st

from evolgan_core.files.csv import escape_formula, unescape_formula


@settings(max_examples=300, derandomize=True)
@given(st.text("=+-@'\";\t a"))
def test_escaping_prevents_formulas_and_is_reversible(text):
    escaped_text = escape_formula(text)

    assert not any(part[:1] in tuple("=+-@") for part in escaped_text.replace("\t", ";").split(";"))
    assert unescape_formula(escaped_text) == text
