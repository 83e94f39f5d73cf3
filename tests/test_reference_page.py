"""The API reference is current and complete, and the docstrings agree with the signatures."""

import re

import griffe
import pytest

import fastbn as fb
from tools import api_reference
from tools.api_contents import ERRORS, SECTIONS

ENTRIES = [entry for entries in SECTIONS.values() for entry in entries]
REFERRAL = re.compile(r"[Ss]ee `([\w.]+)` for the (?:other )?parameters")


def get_documented_parameters(definition):
    sections = definition.docstring.parse(warnings=False)
    lists = [x.value for x in sections if isinstance(x, griffe.DocstringSectionParameters)]
    return {parameter.name: parameter for parameters in lists for parameter in parameters}


@pytest.fixture(scope="module")
def definitions():
    return api_reference.list_definitions()


@pytest.fixture(scope="module")
def callables(definitions):
    return [definition for definition in definitions if not definition.is_attribute]


def test_the_page_equals_the_generated_text():
    expected = api_reference.format_page()
    assert api_reference.PAGE.read_text("utf-8") == expected, "Run python -m tools.api_reference"


def test_the_page_has_every_exported_name():
    assert {*fb.__all__} - {entry.path for entry in ENTRIES} == {"INSTRUCTION_SET", *ERRORS}


def test_every_public_member_has_a_docstring(definitions):
    assert [definition.path for definition in definitions if not definition.docstring] == []


def test_every_parameter_is_described(callables):
    undescribed = []
    for definition in callables:
        if definition.parent.name in ("NodeType", "Source"):  # Users implement these methods.
            continue
        text = " ".join(definition.docstring.value.split())
        documented = get_documented_parameters(definition)
        described = {name for name, parameter in documented.items() if parameter.description}
        described.update(re.findall(r"`(\w+)`", text))
        if referral := REFERRAL.search(text):
            siblings = definition.parent.all_members
            name = referral[1]
            other = siblings[name] if name in siblings else api_reference.find_definition(name)
            described.update(parameter.name for parameter in other.parameters)
        names = [parameter.name for parameter in api_reference.list_parameters(definition)]
        undescribed += [f"{definition.path}: {name}" for name in names if name not in described]
    assert undescribed == []


def test_documented_parameters_and_defaults_are_those_of_the_signature(callables):
    for definition in callables:
        for name in get_documented_parameters(definition):
            assert name in definition.parameters, definition.path
        stated_defaults = re.findall(
            r"^(\w+) : .*, default (.+)$", definition.docstring.value, re.M
        )
        for name, stated in stated_defaults:
            actual = api_reference.format_default(definition.parameters[name])
            if actual != "None":  # None stands for the stated default.
                assert eval(stated) == eval(actual), (definition.path, name)
