"""A rename or a move that the working tree shows half done is carried through, and never undone."""

import pytest

from runners.toolchains import GO_TEST, NODE_TEST, change, open_sample

pytestmark = pytest.mark.no_repeats

SHOP = {
    "shop/__init__.py": "",
    "shop/prices.py": """
        def net_total(prices):
            return sum(prices)


        def vat(amount, rate_percent=20):
            return amount * rate_percent // 100


        class Line:
            def __init__(self, price):
                self.unit_price = price

            def doubled(self):
                return self.unit_price * 2
    """,
    "shop/cart.py": """
        from shop.prices import Line, net_total, vat


        def pay(prices):
            return net_total(prices) + vat(100, rate_percent=10) + Line(1).unit_price
    """,
    "shop/untested.py": """
        from . import prices
        from .prices import net_total, vat


        def report(line):
            return prices.net_total([1]), net_total([2]), vat(1, rate_percent=5), line.unit_price


        def unrelated(net_total):
            return net_total, "net_total"
    """,
    "test_cart.py": "from shop.cart import pay\n\n\ndef test_pay():\n    assert pay([1, 2]) == 14\n",
}


def carried_through(project):
    result = project.fix("--apply")
    assert (result.status, result.warnings) == (0, [])
    return project.read("shop/untested.py")


@pytest.mark.parametrize(
    "old, new, untested",
    [
        ("def net_total", "def subtotal", "prices.subtotal([1]), subtotal([2])"),
        ("rate_percent=20", "rate=20", "vat(1, rate=5)"),
        ("self.unit_price = ", "self.each = ", "line.each"),
    ],
    ids=["function", "parameter", "field"],
)
def test_every_use_gets_the_new_name_and_nothing_else_does(new_project, old, new, untested):
    project = new_project(SHOP)
    change(project, "shop/prices.py", old, new)
    text = carried_through(project)
    assert untested in text and 'return net_total, "net_total"' in text
    assert new in project.read("shop/prices.py")


def test_imports_follow_a_function_to_its_new_file(new_project):
    project = new_project(SHOP)
    function = "def vat(amount, rate_percent=20):\n    return amount * rate_percent // 100\n"
    change(project, "shop/prices.py", function, "")
    project.write({"shop/tax.py": function})
    assert "from .prices import net_total\nfrom .tax import vat\n" in carried_through(project)
    assert "from shop.prices import Line, net_total\nfrom shop.tax import vat\n" in project.read("shop/cart.py")


def test_imports_follow_a_javascript_file(new_project):
    project = open_sample(new_project, NODE_TEST)
    sums = project.read("calc.js").replace("a - b", "a + b")
    project.write({"sums.js": sums, "calc.js": 'export * from "./sums.js";\n'})
    project.commit()
    (project.root / "lib").mkdir()
    (project.root / "sums.js").rename(project.root / "lib/sums.js")
    assert '+export * from "./lib/sums.js";' in project.fix().json["diff"]


def test_a_go_function(new_project):
    project = open_sample(new_project, GO_TEST)
    change(project, GO_TEST.source, "a - b", "plus(a, b)")
    project.write({"plus.go": "package calc\n\nfunc plus(a, b int) int { return a + b }\n"})
    project.commit()
    change(project, "plus.go", "func plus", "func sum")
    diff = project.fix().json["diff"]
    assert "+\treturn sum(a, b)" in diff and "plus.go" not in diff


def test_a_change_that_only_the_tests_object_to_is_offered_back_beside_updating_them(new_project):
    project = new_project(SHOP)
    change(project, "shop/cart.py", "def pay", "def checkout")
    result = project.fix()
    assert "+def pay" in result.json["diff"] and "undoes your own" in result.warnings[0]
    assert "--update-test" in result.stderr
