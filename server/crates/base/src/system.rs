//! The operating systems and their shells, as plain values, so that rules about each can be tested on any.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Linux,
    MacOs,
    Windows,
}

impl System {
    /// The one that testmend runs on.
    pub const OWN: Self = match (cfg!(windows), cfg!(target_os = "macos")) {
        (true, _) => Self::Windows,
        (_, true) => Self::MacOs,
        _ => Self::Linux,
    };

    /// Whether its usual disks take `A.py` and `a.py` for one file.
    pub fn ignores_case(self) -> bool {
        self != Self::Linux
    }

    pub const fn shell(self) -> Shell {
        if matches!(self, Self::Windows) { Shell::Cmd } else { Shell::Posix }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shell {
    /// `bash`, or `sh` where there is none.
    Posix,
    Cmd,
}

impl Shell {
    pub const OWN: Self = System::OWN.shell();

    /// Spells a text so that a program gets it as one argument.
    pub fn quote(self, word: &str) -> String {
        let word = word.replace('\0', "");
        match self {
            Self::Posix => shlex::try_quote(&word).map(String::from).unwrap_or_default(),
            Self::Cmd => quote_for_cmd(&word),
        }
    }

    /// A variable's value as one argument.
    pub fn variable(self, name: &str) -> String {
        if self == Self::Cmd { format!("\"%{name}%\"") } else { format!("\"${name}\"") }
    }

    /// What must follow a script for it to pass on the shell's own arguments. `cmd.exe` gets them appended.
    pub fn all_arguments(self) -> &'static str {
        if self == Self::Cmd { "" } else { " \"$@\"" }
    }
}

/// The word is read twice: by `cmd.exe`, which expands `%` even in quotes, and by the program, for which
/// backslashes before a quote are escapes. No line end can pass.
fn quote_for_cmd(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || r"-_./:\+".contains(it)) {
        return word.to_owned();
    }
    let quote_part = |part: &str| {
        let escaped = regex::regex!(r#"(\\*)("|$)"#).replace_all(part, "$1$1$2$2");
        format!("\"{}\"", escaped.replace(['\n', '\r'], " "))
    };
    word.split('%').map(quote_part).collect::<Vec<_>>().join("^%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_word_is_read_by_cmd() {
        let words = [r"tests\a.py", "a b&c", "", r#"say "a\" b"#, r"C:\a b\", "%PATH%", "a\nb"];
        let quoted = [
            r"tests\a.py",
            r#""a b&c""#,
            r#""""#,
            r#""say ""a\\"" b""#,
            r#""C:\a b\\""#,
            r#"""^%"PATH"^%"""#,
            r#""a b""#,
        ];
        assert_eq!(words.map(|word| Shell::Cmd.quote(word)), quoted);
    }
}
