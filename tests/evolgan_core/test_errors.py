import pickle

import pytest

from evolgan_core.errors import (
    MAX_LINE_LENGTH,
    ErrorDetail,
    UserError,
    format_path,
    prefix_error_paths,
    raise_if_errors,
)


class RetryableError(UserError):
    retryable = True


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ((), ""),
        (("slug",), "slug"),
        (("rating", "checks"), "rating.checks"),
        (("evolgan", 0, "budgets", 1), "evolgan[1].budgets[2]"),
    ],
)
def test_format_path_counts_list_items_from_one(path, expected):
    assert format_path(path) == expected


def test_text_starts_with_the_path_but_the_message_does_not():
    error = UserError("Not found.", path=("images", 0, "folder"), code="not_found")

    assert error.errors == [(("images", 0, "folder"), "not_found", "Not found.")]
    assert str(error) == "images[1].folder: Not found."
    assert str(UserError("Not found.")) == "Not found."


def test_raise_if_errors_accepts_an_empty_iterable():
    assert raise_if_errors(iter([])) is None


def test_raise_if_errors_lists_each_distinct_error_in_order():
    detail = ErrorDetail(("slug",), "missing", "Required.")

    with pytest.raises(UserError) as caught:
        raise_if_errors([detail, "No path.", detail, "No path."])

    assert caught.value.errors == [detail, ((), "invalid", "No path.")]
    assert str(caught.value) == "slug: Required.\nNo path."


@pytest.mark.parametrize(
    ("error_count", "expected_last_line"), [(3, "2"), (4, "… and 1 more."), (1003, "… and 1,000 more.")]
)
def test_raise_if_errors_counts_errors_beyond_max_count(error_count, expected_last_line):
    with pytest.raises(UserError) as caught:
        raise_if_errors(map(str, range(error_count)), max_count=3)

    lines = str(caught.value).splitlines()
    assert (lines[:3], lines[-1], len(lines)) == (["0", "1", "2"], expected_last_line, min(error_count, 4))


@pytest.mark.parametrize(
    "create_error", [UserError, lambda text: UserError.from_errors([ErrorDetail((), "invalid", text)])]
)
def test_long_line_keeps_its_start_and_its_end(create_error):
    long_line, short_line = str(create_error(f"Start {'x' * 10**5} end.\nShort.")).splitlines()

    assert (long_line[:6], long_line[-5:], short_line) == ("Start ", " end.", "Short.")
    assert len(long_line) == MAX_LINE_LENGTH + len(" … ")


def test_long_key_is_truncated_in_the_text_but_not_in_the_path():
    error = UserError("Unknown key.", path=("x" * 10**5,))

    assert len(str(error)) == MAX_LINE_LENGTH + len(" … : Unknown key.")
    assert error.errors[0].path == ("x" * 10**5,)


def test_nested_prefixes_build_the_full_path_and_keep_the_class():
    error = RetryableError.from_errors([ErrorDetail((), "first", "A."), ErrorDetail((2,), "second", "B.")])

    with pytest.raises(RetryableError) as caught, prefix_error_paths("evolgan", 0), prefix_error_paths("budgets"):
        raise error

    assert caught.value.errors == [
        (("evolgan", 0, "budgets"), "first", "A."),
        (("evolgan", 0, "budgets", 2), "second", "B."),
    ]


def test_prefix_does_not_convert_other_exceptions():
    with pytest.raises(ValueError, match=r"^a bug$") as caught, prefix_error_paths("images"):
        raise ValueError("a bug")

    assert type(caught.value) is ValueError


def test_replace_in_messages_keeps_paths_and_codes():
    error = UserError("/cache/a.zip is empty.", path=("folder",), code="empty")

    error.replace_in_messages("/cache/", "")

    assert error.errors == [(("folder",), "empty", "a.zip is empty.")]


@pytest.mark.parametrize("error_class", [UserError, RetryableError])
def test_pickling_keeps_the_class_and_every_prefixed_path(error_class):
    details = [ErrorDetail(("folder",), "not_found", "A."), ErrorDetail(("prompts",), "empty", "B.")]
    with pytest.raises(UserError) as caught, prefix_error_paths("images", 1):
        raise error_class.from_errors(details)

    restored = pickle.loads(pickle.dumps(caught.value))

    assert (type(restored), restored.retryable) == (error_class, error_class is RetryableError)
    assert restored.errors == caught.value.errors
    assert str(restored) == "images[2].folder: A.\nimages[2].prompts: B."
