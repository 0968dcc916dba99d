use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn rules(texts: &[&str]) -> Vec<Rule> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn policy(allow: &[&str], deny: &[&str]) -> Policy {
    on(System::Linux, allow, deny)
}

fn on(system: System, allow: &[&str], deny: &[&str]) -> Policy {
    Policy { system, ..Policy::open(&rules(allow), &rules(deny), Path::new("/nonexistent")).unwrap() }
}

fn bash(command: &str) -> Request {
    Request::bash(command, Path::new("/nonexistent")).remove(0)
}

#[test]
fn a_star_stays_within_one_command() {
    let policy = policy(&["bash:git log *", "bash:head *", "bash:echo * > notes.txt"], &[]);
    let allowed = [
        "git log",
        "git log HEAD~2",
        "git  log -3 --format='%h; %s'",
        "git log 2>&1 | head -5",
        "git log \"$(head -1 ref)\" 2>/dev/null",
        "git log \\\n  -3 # recent",
        "echo a b >notes.txt",
    ];
    for command in allowed {
        assert_eq!(policy.decide(&bash(command)), Decision::Allow, "{command}");
    }
    let asked = [
        "git logs",
        "git log && make",
        "git log\nmake",
        "git log `make`",
        "git log <(make)",
        "git log > notes.txt",
        "echo a > other.txt",
        "PAGER=make git log",
        "PATH=.; git log",
        "git log 'unclosed",
        "head $XDG_CONFIG_HOME/hosts.yml",
        "head ~other/notes",
        "head {../a,b}",
        "head <<END\n$(make)\nEND",
        "",
    ];
    for command in asked {
        assert_eq!(policy.decide(&bash(command)), Decision::Ask, "{command}");
    }
}

#[test]
fn deny_wins_however_the_command_is_spelt() {
    let policy = policy(&["bash"], &["bash:rm *"]);
    let denied = [
        "rm x",
        "ls; /bin/rm x",
        "A=1 'rm' x",
        "r\\m x",
        "timeout 5 env rm x",
        "sh -c 'ls && rm x'",
        "for f in *; do rm $f; done",
        "find . -exec rm {} +",
    ];
    for command in denied {
        assert!(matches!(policy.decide(&bash(command)), Decision::Deny(_)), "{command}");
    }
    assert_eq!(policy.decide(&bash("echo rm x")), Decision::Allow);
    assert_eq!(policy.decide(&bash("$TOOL x")), Decision::Ask);
}

#[test]
fn what_cmd_would_read_in_another_way_is_asked() {
    let policy = on(System::Windows, &["bash:git log *", "bash:type *", "bash:findstr *"], &[]);
    for command in [r"type src\a.py", r#"git log --grep "a & b" 2>&1 | findstr fix"#, "git log 2>NUL && type a"] {
        assert_eq!(policy.decide(&bash(command)), Decision::Allow, "{command}");
    }
    let asked = [
        "git log 'a & del b'",
        "git log # & del b",
        r"git log \& del b",
        r#"git log "a\" & del b""#,
        r#"git log ^" & del b ^""#,
        r#"git log "a & del b"#,
        "type %SECRET%",
        "type a > b",
        "type a >nul.txt",
        "(type a)",
        "type a\ndel b",
    ];
    for command in asked {
        assert_eq!(policy.decide(&bash(command)), Decision::Ask, "{command}");
    }
}

#[test]
fn deny_wins_in_every_spelling_that_windows_has() {
    let policy = on(System::Windows, &["bash", "secrets"], &["bash:Del *", "bash:git push *", "secrets:keys/*"]);
    for command in ["DEL x", "dir & del x", r#""C:\Git\git.EXE" push"#, "cmd /c del x", "if exist x (del x)"] {
        assert!(matches!(policy.decide(&bash(command)), Decision::Deny(_)), "{command}");
    }
    for command in ["d^el x", "del,x", "del/q x", "@del x", "%TOOL% x", r#"powershell "ri x""#] {
        assert_eq!(policy.decide(&bash(command)), Decision::Ask, "{command}");
    }
    assert_eq!(policy.decide(&bash("echo del x")), Decision::Allow);
    assert!(matches!(policy.decide(&Request::secrets(r"Keys\a.pem")), Decision::Deny(_)));
}

#[test]
fn always_is_kept_for_the_next_run_and_covers_only_the_rule_shown() {
    let data = tempfile::tempdir().unwrap();
    let first = Policy::open(&[], &[], data.path()).unwrap();
    for request in [bash("git log -3"), bash("rm *.tmp"), Request::external_directory(Path::new("/opt/data/a.csv"))] {
        first.always(&request).unwrap();
    }
    let next = Policy::open(&[], &[], data.path()).unwrap();
    let outside = |path| next.decide(&Request::external_directory(Path::new(path)));
    assert_eq!(next.decide(&bash("git log --stat && rm *.tmp")), Decision::Allow);
    assert_eq!(next.decide(&bash("rm main.py x.tmp")), Decision::Ask);
    assert_eq!(outside("/opt/data/b.csv"), Decision::Allow);
    assert_eq!(outside("/opt/database/b.csv"), Decision::Ask);

    std::fs::write(data.path().join("permissions.json"), r#"{"version": 2}"#).unwrap();
    assert!(Policy::open(&[], &[], data.path()).unwrap_err().to_string().contains("newer testmend"));
}

/// Scraps of shell syntax around one allowed command, `echo`, and one that is not, `other`.
fn scripts() -> impl Strategy<Value = String> {
    let scraps = [
        "echo ",
        "other",
        " other ",
        " ",
        "a",
        ";",
        "&&",
        "|",
        "&",
        "\n",
        "\\",
        "\\\n",
        "'",
        "\"",
        "`",
        "$(",
        ")",
        "(",
        "$",
        "${a:-",
        "}",
        "#",
        ">",
        "2>&1",
        "<<",
        "*",
        "=",
        "'a'",
        "\"a\"",
        "$(echo a)",
        "\r",
    ];
    prop::collection::vec(select(scraps.to_vec()), 0..7).prop_map(|scraps| format!("echo {}", scraps.concat()))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    /// The judge is the real shell, in an empty folder and with no programs on its path.
    #[cfg(unix)]
    #[test]
    fn what_a_wildcard_allows_runs_nothing_else_and_writes_nothing(script in scripts()) {
        if policy(&["bash:echo *"], &[]).decide(&bash(&script)) == Decision::Allow {
            let folder = tempfile::tempdir().unwrap();
            let traced = format!("PATH=/nonexistent\nother() {{ : > ran; }}\n{script}\nwait");
            let output = std::process::Command::new("sh").args(["-c", &traced]).current_dir(&folder).output().unwrap();
            prop_assert!(!String::from_utf8_lossy(&output.stderr).contains("not found"));
            prop_assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }

    #[test]
    fn the_stored_rules_allow_the_request_that_they_came_from(script in scripts()) {
        let request = bash(&script);
        let stored: Vec<String> = request.rules.iter().map(Rule::to_string).collect();
        let stored: Vec<&str> = stored.iter().map(String::as_str).collect();
        prop_assert_eq!(on(System::OWN, &stored, &[]).decide(&request), Decision::Allow);
    }
}
