use super::*;

#[test]
fn values_are_masked_however_the_file_writes_them() {
    let files = [
        (".env", "\u{feff}export A=hunter2-hunter2 # live\r\n"),
        (".env", "A = \"hunter2-hunter2\"\n"),
        (".env", "A=hunter2-hunter2\nCA=\"-----BEGIN CERTIFICATE-----\n\""),
        (".env", "# OLD='hunter2-hunter2'"),
        (".env", "DB=postgres://app:hunter2-hunter2@db/app"),
        ("secrets.yaml", "api:\n  token: hunter2-hunter2\n"),
        ("credentials.json", r#"{"keys": [{"token": "hunter2-hunter2"}]}"#),
        (".netrc", "machine example.com login me password hunter2-hunter2"),
        ("secrets.toml", "db = { user = \"app\", word = \"hunter2-hunter2\" }"),
        (".pgpass", "db:5432:app:me:hunter2-hunter2"),
        (".npmrc", "//example.com/:_authToken=hunter2-hunter2"),
        ("tls.key", "-----BEGIN PRIVATE KEY-----\nhunter2-hunter2\n-----END PRIVATE KEY-----"),
    ];
    for (path, text) in files {
        let secrets = Secrets::default();
        secrets.learn_file(path, text);
        let masked = secrets.mask("got 'hunter2-hunter2' é");
        assert!(is_secret_file(path), "{path}");
        assert!(masked.starts_with("got '[masked secret ") && masked.ends_with("]' é"), "{text}");
        assert_eq!(secrets.unmask(&masked, &masked), "got 'hunter2-hunter2' é");
    }
}

#[test]
fn the_ends_of_a_shortened_value_are_masked() {
    let secrets = Secrets::default();
    secrets.learn_value("sk-live-0123456789abcdefghij");
    let masked = secrets.mask("assert 'sk-live-0123...89abcdefghij' == 'wait...'");
    assert_eq!(masked, "assert '[masked secret 1, in part]...[masked secret 1, in part]' == 'wait...'");
    for cut in [" ... ", "…", "\n[…]\n", "\n[… 9 bytes cut …]\n", "\n[... 9 bytes left out ...]\n"] {
        let masked = secrets.mask(&format!("['sk-live-0123{cut}89abcdefghij']"));
        assert!(!masked.contains("sk-live") && !masked.contains("abcdef"), "{masked}");
    }
}

#[test]
fn ordinary_files_and_values_are_left_alone() {
    assert!(![".env.example", "secrets.py", "env.py", "id_rsa.pub", "keys.json"].into_iter().any(is_secret_file));
    let secrets = Secrets::default();
    secrets.learn_file(".env", "# Settings: see the handbook\nMODE=production\nPORT=8080\nEMPTY_VALUE=\n");
    let text = "production, 8080, EMPTY_VALUE=, see the handbook";
    assert_eq!(secrets.mask(text), text);
}

#[test]
fn a_secret_is_masked_where_it_stands_under_its_name() {
    for marked in [
        "SECRET_KEY = '«django-x7$k2(p9@w#4z»'",
        "password = \"«swordfish»\"",
        "const apiKey: string = \"«abcd-1234»\";",
        "{'host': 'db', 'password': '«open sesame»'}",
        r#"{\"client_secret\": \"«tr0ub4dor»\"}"#,
        "headers['X-Api-Key'] = '«letmein-now»'",
        "key = '«a8Fk20dLq7Zx»'",
        "os.environ.get(\"TOKEN\", \"«a8Fk20dLq7Zx»\")",
        "export DB_PASS=«tr0ub4dor»",
        "postgres://db/app?user=app&password=«swordfish»&ssl=1",
        "Server=db;Pwd=«tr0ub4dor»;",
        "host=db password=«tr0ub4dor» user=app",
        "redis://:«p%40ss-w0rd»@cache:6379",
        "app:«tr0ub4dor»@tcp(db:3306)/app",
        "https://«3f9a1c7e5b2d48f0»@errors.invalid/1",
        "Authorization: Bearer «a8Fk20dLq7Zx»",
        &format!("connect('«ghp_{}»')", "a1".repeat(18)),
        "-----BEGIN RSA PRIVATE KEY-----\n«MIIEow4IBAAKCAQ7Ea8Fk20dLq7Zx»\n-----END RSA PRIVATE KEY-----",
    ] {
        let (secrets, text) = (Secrets::default(), marked.replace(['«', '»'], ""));
        let masked = secrets.mask(&text);
        assert_eq!(masked, pattern("«.*»").replace(marked, "[masked secret 1]"));
        assert_eq!((secrets.mask(&masked), secrets.unmask(&masked, &masked)), (masked, text));
    }
}

#[test]
fn ordinary_code_stays_readable() {
    for text in [
        "key = \"name\"",
        "key = 'user_profile_123'",
        "token = 'IDENTIFIER'",
        "TOKEN_BLOCK_BEGIN = intern('block_begin')",
        "CACHE_KEY = 'recent-orders'",
        "password = request.form['password']",
        "login(user=user, password=password1)",
        "def login(password: SecretStr, key: Uint8Array): pass",
        "PASSWORD_FIELD = 'passcode'",
        "fields = ['password', 'username']",
        "secret = 'test-secret'",
        "api_key = 'OPENAI_API_KEY'",
        "password = 'Enter your password: '",
        "token = r'[a-zA-Z_][a-zA-Z0-9_]*'",
        "f'postgres://{user}:{password}@db' or 'https://user:pass@example.com'",
        "private_key = '/etc/ssl/site.pem'",
        "sorted(rows, key=sha256_of_row)",
        "class='sk-fading-circle-with-long-name'",
    ] {
        assert_eq!(Secrets::default().mask(text), text);
    }
}

#[test]
fn what_was_seen_once_is_masked_elsewhere_unless_it_is_a_plain_word() {
    let secrets = Secrets::default();
    secrets.learn_from("settings.py", "DB = 'mysql://app:p%40ss-w0rd@db'\nPASSWORD = 'swordfish'");
    secrets.learn_variable("DB_PASS", "Zq7x41L");
    let masked = secrets.mask("a = 'p@ss-w0rd'; b = 'Zq7x41L'; menu = 'swordfish'");
    assert_eq!(masked, "a = '[masked secret 3]'; b = '[masked secret 4]'; menu = 'swordfish'");
}

#[test]
fn ignored_settings_and_data_are_local_and_libraries_and_builds_are_not() {
    let is_local = |(path, text): (&str, &str)| is_local_file(path, || text.to_owned());
    let local = [("local_settings.py", "def f(): 1"), ("mine.py", "A = 'b'"), ("data/users.csv", ""), ("app.db", "")];
    assert!(local.into_iter().all(is_local));
    let made = [("vendor/x/config.json", ""), ("dist/index.js", ""), ("api_pb2.py", "class A: 1"), ("_version.py", "")];
    assert!(!made.into_iter().any(is_local));
}

proptest::proptest! {
    #[test]
    fn any_text_can_be_masked(text in "(password|key|://|@|:|=|'|\"|-|é|…|\\.\\.\\.|a8Fk20dL| |\n|%ff){0,20}") {
        let secrets = Secrets::default();
        secrets.learn_file(".env", &text);
        let masked = secrets.mask(&format!("{text}\nkey = 'Zq7x41Lm9Tt2'"));
        proptest::prop_assert!(!masked.contains("Zq7x41Lm9Tt2"));
    }
}
