"""Each public function and class has a complete docstring with an example that runs."""

import doctest
import inspect
import re

import pytest
import torch

import gpurand

# These validate no arguments.
NAMES_WITHOUT_RAISES = {"accelerate", "torch_cuda", "torch_rocm"}

for_each_public_name = pytest.mark.parametrize("name", gpurand.__all__)


def parse_sections(name):
    """Return the text of each section of a docstring by title, and the summary under ""."""
    docstring = inspect.cleandoc(getattr(gpurand, name).__doc__)
    summary, *titles_and_texts = re.split(r"^(\w+):$", docstring, flags=re.MULTILINE)
    return {"": summary, **dict(zip(titles_and_texts[::2], titles_and_texts[1::2], strict=True))}


@for_each_public_name
def test_docstring_has_required_sections(name):
    member = getattr(gpurand, name)
    is_required = {
        "": True,
        "Args": bool(inspect.signature(member).parameters),
        "Returns": member is not gpurand.Dropout,
        "Raises": name not in NAMES_WITHOUT_RAISES,
        "Example": True,
    }
    sections = parse_sections(name)
    assert list(sections) == [title for title in is_required if is_required[title]]
    assert all(text.strip() for text in sections.values())
    assert sections[""].splitlines()[0].endswith(".")


@for_each_public_name
def test_args_section_lists_parameters_in_order(name):
    text = parse_sections(name).get("Args", "")
    documented = re.findall(r"^ {4}\*?(\w+): \S", text, flags=re.MULTILINE)
    assert documented == list(inspect.signature(getattr(gpurand, name)).parameters)


@for_each_public_name
def test_docstring_does_not_defer_to_another_function(name):
    docstring = " ".join(getattr(gpurand, name).__doc__.split())
    assert not re.search(r"keywords|\b[Aa]s for `|Likewise", docstring)


@for_each_public_name
def test_example_calls_function_and_prints_documented_output(name):
    example = parse_sections(name)["Example"]
    assert f"gpurand.{getattr(gpurand, name).__name__}(" in example
    namespace = {"gpurand": gpurand, "torch": torch}
    test = doctest.DocTestParser().get_doctest(example, namespace, name, None, None)
    results = doctest.DocTestRunner(verbose=False).run(test)
    assert results.attempted > 0
    assert results.failed == 0
