//! What a node of a syntax tree is, whatever its grammar calls it.

use Kind::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// What holds methods.
    Class,
    /// A declaration of a type or a signature, in which nothing runs.
    Type,
    Import,
    /// A decorator, an attribute or a declared type.
    Annotation,
    Block,
    /// Beyond those whose names end in `_statement`.
    Statement,
    /// A statement that leaves no trace when it runs.
    Idle,
    /// An assignment, a declaration, or the head of a loop over a collection.
    Binding,
    Branch,
    Case,
    Loop,
    Catch,
    Return,
    Raise,
    /// `break` or `continue`.
    Jump,
    Assert,
    Binary,
    Unary,
    /// `++` or `--`.
    Step,
    /// An expression that is one of two values.
    Choice,
    Call,
    Arguments,
    /// A value with its key or label.
    Keyed,
    Spread,
    Member,
    Index,
    Range,
    Await,
    Yield,
    Tuple,
    List,
    /// Beyond integers and strings.
    Literal,
    Integer,
    Text,
    Truth,
    Nothing,
    Receiver,
}

/// For each kind, the names of its nodes, with spaces between them.
pub type Names = &'static [(Kind, &'static str)];

/// The names that several grammars share. A language lists only those that it has besides.
pub const SHARED_NAMES: Names = &[
    (Function, "function_declaration"),
    (Import, "import_statement"),
    (Annotation, "decorator"),
    (Block, "block"),
    (Idle, "empty_statement"),
    (Binding, "assignment_expression for_statement"),
    (Branch, "if_statement try_statement"),
    (Loop, "for_statement while_statement"),
    (Return, "return_statement"),
    (Jump, "break_statement continue_statement"),
    (Binary, "binary_expression"),
    (Unary, "unary_expression"),
    (Call, "call_expression"),
    (Arguments, "argument_list arguments"),
    (Keyed, "pair"),
    (Member, "attribute"),
    (Index, "index_expression"),
    (Await, "await_expression"),
    (Yield, "yield_expression"),
    (Tuple, "expression_list tuple_pattern"),
    (Literal, "float_literal"),
    (Text, "raw_string_literal string"),
    (Truth, "false true"),
];
