"""A project that has no pytest, run with the standard library alone."""

import pytest

from support import CALC, FIX_CALC, call, finish, reply
from support.python_environments import make_venv, without_pytest_on_path

pytestmark = pytest.mark.no_repeats

TESTS = """
    import unittest

    from calc import add, double


    class Sums(unittest.TestCase):
        def test_add(self):
            for b in (0, 3):
                with self.subTest(b=b):
                    self.assertEqual(add(2, b), 2 + b)

        def test_double(self):
            self.assertEqual(double(4), 8)

        @unittest.expectedFailure
        def test_wish(self):
            self.fail()
"""
TARGET = "tests/test_calc.py::Sums::test_add"


@pytest.fixture
def project(new_project):
    made = new_project({"calc.py": CALC["calc.py"], "tests/__init__.py": "", "tests/test_calc.py": TESTS})
    without_pytest_on_path(made)
    return made


@pytest.mark.parametrize("target", [[], [TARGET], ["tests.test_calc.Sums.test_add"], ["tests.test_calc"]])
def test_a_target_is_understood_in_each_spelling(project, target):
    with project.unchanged():
        result = project.fix(*target, replies=[reply(FIX_CALC)])
    assert (result.json["ending"], result.json["tests"]["fixed"]) == ("fixed", [TARGET])


def test_the_failure_names_its_subtest_and_values_can_be_inspected(project):
    look = call("inspect", path="calc.py", line=2, expressions=["a - b"])
    result = project.fix(TARGET, replies=[reply(call("test")), reply(look), reply(finish())])
    assert "-1 != 5" in result.results[0]
    assert "(b=3)" in result.results[0]
    assert "#2: a - b = -1" in result.results[1]


def test_a_skip_raised_by_the_source_is_no_pass(project):
    skip = call("edit", path="calc.py", old="return a - b", new="raise __import__('unittest').SkipTest()")
    assert project.fix(TARGET, replies=[reply(skip), reply(finish())]).json["ending"] == "gave_up"


def test_an_expected_failure_is_not_a_target(project):
    result = project.fix("tests.test_calc.Sums.test_wish", replies=[reply(finish())])
    assert result.status == 2
    assert "expected failure" in result.json["summary"]


@pytest.mark.parametrize("fixture", ["setUpClass", "tearDownClass"])
def test_a_failing_class_fixture_fails_its_test(project, fixture):
    tests = f"""
        import unittest
        import calc

        class Sums(unittest.TestCase):
            @classmethod
            def {fixture}(cls):
                assert calc.add(2, 3) == 5

            def test_add(self):
                pass

        class Then(unittest.TestCase):
            def test_double(self):
                assert calc.double(4) == 8
    """
    project.write({"tests/test_calc.py": tests})
    assert project.fix(replies=[reply(FIX_CALC)]).json["tests"]["fixed"] == [TARGET]


def test_the_setting_chooses_unittest_where_pytest_is_installed(new_project):
    tests = "import sys, unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n"
    tests += "        assert 'pytest' not in sys.modules\n        assert calc.add(2, 3) == 5\n"
    files = {"calc.py": CALC["calc.py"], "tests/test_calc.py": tests, "testmend.toml": 'runner = "unittest"\n'}
    assert new_project(files).fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"


def test_a_django_site_gets_its_settings_and_a_test_database(new_project):
    files = {
        "manage.py": """
            import os, sys
            from django.core.management import execute_from_command_line

            if __name__ == "__main__":
                os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
                execute_from_command_line(sys.argv)
        """,
        "settings.py": """
            INSTALLED_APPS = ["shop"]
            DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
        """,
        "shop/__init__.py": "",
        "shop/models.py": """
            from django.db import models

            class Item(models.Model):
                price = models.IntegerField()

            def affordable(budget):
                return Item.objects.filter(price__lt=budget).count()
        """,
        "shop/tests.py": """
            from django.test import TestCase
            from .models import Item, affordable

            class Items(TestCase):
                def test_budget(self):
                    Item.objects.create(price=5)
                    self.assertEqual(affordable(5), 1)
        """,
    }
    project = new_project(files)
    make_venv(project.root / ".venv", "django", "pytest")
    edit = call("edit", path="shop/models.py", old="price__lt", new="price__lte")
    assert project.fix("shop.tests", replies=[reply(edit)]).json["tests"]["fixed"] == [
        "shop/tests.py::Items::test_budget"
    ]
