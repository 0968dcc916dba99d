use base::RelPath;
use proptest::prelude::*;

use super::*;
use crate::edit::apply;

fn results(name: &str, source: &str, message: &str) -> Vec<String> {
    let file = File::parse(RelPath::new(name).unwrap(), source.to_owned()).unwrap();
    let all: BTreeSet<u32> = (1..=source.lines().count() as u32).collect();
    let lines = if message.is_empty() { BTreeSet::new() } else { all.clone() };
    let clue = Clue { message: message.to_owned(), lines, keys: ["colour".to_owned()].into(), ..Clue::default() };
    let edits = propose(&file, &all, &clue);
    edits.iter().map(|edit| apply(source, 0..source.len(), [edit])).collect()
}

/// `marked` holds `«slip¦fix»`.
fn check(name: &str, marked: &str, message: &str) {
    let marks = base::display::pattern("«([^¦]*)¦([^»]*)»");
    let (broken, fixed) = (marks.replace_all(marked, "$1"), marks.replace_all(marked, "$2"));
    assert!(results(name, &broken, message).contains(&fixed.to_string()), "no edit gives\n{fixed}");
}

#[test]
fn python_slips() {
    for body in [
        "return a «<¦<=» b",
        "return a «is¦is not» None",
        "return a «in¦not in» b",
        "return «not a¦a» and b",
        "return a is None and «b¦not b»",
        "if a and «¦not »(a.x or b):\n        return b",
        "return a[:«b¦b + 1»]",
        "return a[«0¦-1»]",
        "return «a¦(a + b - 1)» // b",
        "return «a + b¦(a + b)» / 2",
        "return g(«b, a¦a, b»)",
        "return a + «a¦b»",
        "return a.«lstrip¦rstrip»()",
        "return «min¦max»(a, b)",
        "return a['x'], a[«'x'¦'y'»], b['y']",
        "return «a or b¦a if a is not None else b»",
        "if «not a¦a is None»:\n        return b",
        "«¦return »g(a)",
        "«¦a = »a.strip()\n    return a",
        "c = g(a)«¦\n    return c»",
        "return «¦await »g(a)",
        "return g(a«¦, b=b»)",
        "for c in a:\n        b += c\n    «    ¦»return b",
        "for c in a:\n        g(c)\n    «¦    »b.append(c)\n    return b",
        "for c in a:\n        b «=¦+=» c",
        "return {'width': 1}, a.get(«'widht'¦'width'»)",
    ] {
        check("a.py", &format!("async def f(a, b):\n    {body}\n"), "");
    }
}

#[test]
fn the_answer_of_a_function_that_says_yes_or_no() {
    check("a.py", "def is_set(a):\n    return a«¦ is not None»\n", "");
    check("a.go", "package p\n\nfunc f(a bool) bool {\n\treturn «¦!»a\n}\n", "");
    assert!(!results("a.py", "def size(a):\n    return a\n", "").iter().any(|text| text.contains("not")));
}

#[test]
fn go_slips() {
    for body in [
        "return a «>¦>=» b",
        "return «a¦(a + b - 1)» / b",
        "return g(«b, a¦a, b»)",
        "return strings.«HasPrefix¦HasSuffix»(a, b)",
        "if «¦!»g(a) {\n\t\treturn 1\n\t}",
        "for i := «1¦0»; i < a; i++ {\n\t}",
        "g(a.Data.Code)\n\treturn «a¦a.Data».Status",
        "«¦a = »append(a, b)\n\treturn a",
        "for _, c := range a {\n\t\tb += c\n«\t\treturn b\n\t}¦\t}\n\treturn b»",
    ] {
        check("a.go", &format!("package p\n\nfunc f(a, b int) int {{\n\t{body}\n}}\n"), "");
    }
}

#[test]
fn rust_slips() {
    for body in
        ["(0«..¦..=»a).sum()", "a.«min¦max»(b)", "a «-¦+» b", "a + «a¦b»", "g(a)«;¦»", "a[«b¦b - 1»]", "«true¦false»"]
    {
        check("a.rs", &format!("fn f(a: u32, b: u32) -> u32 {{\n    {body}\n}}\n"), "");
    }
}

#[test]
fn script_slips() {
    for body in [
        "return a «||¦??» b;",
        "return Math.«floor¦ceil»(a / b);",
        "return a[a.length«¦ - 1»];",
        "return «g(a)¦(await g(a))».b;",
        "return a.«toLowerCase¦toUpperCase»();",
        "if («!a¦a == null») return b;",
        "«¦return »a + b;",
    ] {
        check("a.js", &format!("async function f(a, b) {{\n  {body}\n}}\n"), "");
        check("a.ts", &format!("async function f(a: A, b?: B): C {{\n  {body}\n}}\n"), "");
    }
}

#[test]
fn the_failure_steers() {
    check("a.py", "def f(a):\n«¦    if not a:\n        return 0\n»    return sum(a) / len(a)\n", "ZeroDivisionError");
    check("a.py", "def f(a):\r\n«¦  if a is None:\r\n    return None\r\n»  return a.b\r\n", "'NoneType' object");
    check(
        "a.py",
        "def f(a, b):\n«¦    if a is None:\n        return None\n»    if b:\n        return a.x\n    return a.y\n",
        "NoneType",
    );
    let class = "class A:\n  def __init__(self, p, q):\n    self.p, self.r = p, 0\n    self.q = q\n  def f(self):\n";
    check("a.py", &format!("{class}    self.«p¦q»(self.p)\n"), "TypeError: 'list' object is not callable");
    check("a.py", "def f(total):\n    return «totla¦total»\n", "NameError: name 'totla' is not defined");
    check("a.py", "'Doc.'\n«¦import math\n»import os\nx = math.pi\n", "NameError: name 'math' is not defined");
    check("a.py", "def f(a):\n    return a[«'color'¦'colour'»]\n", "KeyError: 'color'");
    check("a.py", "T = {'plain': 1}\ndef f():\n    return T[«'plan'¦'plain'»]\n", "KeyError: 'plan'");
    check("a.py", "def f(a, n):\n    a.x\n    return «n¦a».y\n", "AttributeError: 'int' object has no attribute 'y'");
    check("a.go", "package p\n\nimport (\n\t\"fmt\"\n«¦\t\"sort\"\n»)\n\nvar x = sort.Ints\n", "undefined: sort");
    check(
        "a.go",
        "package p\n\nfunc f(a []int) (int, error) {\n«¦\tif len(a) == 0 {\n\t\treturn 0, nil\n\t}\n»\treturn 1 / len(a), nil\n}\n",
        "integer divide by zero",
    );
    let guard = "«¦  if (a == null) {\n    return null;\n  }\n»";
    check("a.js", &format!("function f(a) {{\n{guard}  return a.b;\n}}\n"), "Cannot read properties of undefined");
}

#[test]
fn a_guard_for_one_of_several_uses_or_for_what_other_code_passes_may_hide_the_fault() {
    let is_doubted = |rest: &str, is_called_by_test: bool| {
        let source = format!("def f(a, b):\n    if a[0] in b:\n        return 1\n    return {rest}\n");
        let file = File::parse(RelPath::new("a.py").unwrap(), source.clone()).unwrap();
        let clue = Clue { message: "NoneType".to_owned(), lines: [2].into(), is_called_by_test, ..Clue::default() };
        let edits = propose(&file, &[2].into(), &clue);
        let guard = edits
            .iter()
            .find(|edit| apply(&source, 0..source.len(), [*edit]).contains("if a is not None and"))
            .unwrap();
        guard.signs.contains(&(MAY_HIDE_THE_FAULT, 1.0))
    };
    assert!(is_doubted("a[1]", true));
    assert!(is_doubted("b[1]", false));
    assert!(!is_doubted("b[1]", true));
}

#[test]
fn a_guard_goes_where_the_value_arrives() {
    let guard = "«¦    if c is None:\n        return\n»";
    check("a.py", &format!("def f(a):\n    c = g(a)\n{guard}    h()\n    with a:\n        c.x()\n"), "NoneType");
    check("a.py", &format!("def f(a):\n    c = g(a)\n{guard}    if a:\n        c = h(c)\n    c.x()\n"), "NoneType");
}

/// The text after the likeliest edit of the last line.
fn likeliest(source: &str) -> String {
    let file = File::parse(RelPath::new("a.py").unwrap(), source.to_owned()).unwrap();
    let edits = propose(&file, &[source.lines().count() as u32].into(), &Clue::default());
    let best = edits.iter().max_by(|left, right| left.odds.total_cmp(&right.odds)).unwrap();
    file.edited([best]).lines().last().unwrap().trim().to_owned()
}

#[test]
fn the_surroundings_say_which_edit_is_likeliest() {
    let class =
        "class A:\n  def __init__(self):\n    self.p = self.q = self.r = 0\n  def g(self):\n    self.p, self.r\n";
    for (source, line) in [
        ("def f(a, width, b):\n  a(b, b, width)\n  return g(width=b)\n", "return g(width=width)"),
        (&format!("{class}  def f(self):\n    return [self.p, self.p]\n"), "return [self.p, self.q]"),
        ("def g(size, name): pass\ndef f(name, size):\n  x = g(name, size)\n", "x = g(size, name)"),
        ("def f(size, name):\n  x = g(name, size)\n", "x = g(size, name)"),
        ("def f(a) -> int:\n  g(a)\n", "return g(a)"),
    ] {
        assert_eq!(likeliest(source).replace("[self.q, self.p]", "[self.p, self.q]"), line);
    }
}

#[test]
fn a_compiler_suggestion_becomes_an_edit() {
    let source = "fn f() {\n    let n = 0;\n    n += 1;\n}\n";
    let output = "error[E0384]: cannot assign twice\n --> src/lib.rs:3:5\n  |\n3 |     n += 1;\n  |\n\
        help: consider making this binding mutable\n  |\n2 |     let mut n = 0;\n  |         +++\n";
    let edits = suggestions(source, "crate/src/lib.rs", output);
    assert_eq!(apply(source, 0..source.len(), &edits), source.replace("let n", "let mut n"));
    assert_eq!(suggestions(source, "src/other.rs", output), []);
}

#[test]
fn a_part_of_a_recent_edit_can_be_taken_back() {
    let now = "x = round(price * 1.9, 2)\n";
    let edits = take_back(now, "x = round(cost * 1.19, 2)\n");
    assert!(edits.iter().any(|edit| apply(now, 0..now.len(), [edit]) == "x = round(price * 1.19, 2)\n"));
}

#[test]
fn tests_and_harmful_calls_are_left_alone() {
    assert_eq!(results("a.rs", "#[cfg(test)]\nmod tests {\n    fn t() { f(1 + 2); }\n}\n", ""), [""; 0]);
    let edited = results("a.py", "def f(a, b):\n    x = shutil.rmtree(a)\n", "");
    assert!(edited.iter().all(|text| text.contains("rmtree(a)")));
}

proptest! {
    #[test]
    fn broken_source_gives_edits_that_apply(
        body in "( |\t|\r?\n|\n    |é|a|b|1|\\(|\\)|\\[|\\]|\\{|\\}|:|,|\\.|=|/|<|'|return |if |for a in |#){0,30}",
        file in 0..4usize,
    ) {
        let (name, head) = [("a.py", "def f(a, b):"), ("a.go", "func f(a int) {"), ("a.rs", "fn f(a: u8) {"), ("a.ts", "function f(a) {")][file];
        let source = format!("{head}\n    {body}");
        let edited = results(name, &source, "NoneType out of range by zero NameError: name 'a' is not defined");
        prop_assert!(!edited.contains(&source));
    }
}
