//! Tells from a variable's name and value whether it holds a secret, and whether ordinary text could hold the same.

/// A name with one of these words says that its value is a secret.
#[rustfmt::skip]
const SECRET_WORDS: [&str; 11] =
    ["APIKEY", "CREDENTIAL", "CREDENTIALS", "MNEMONIC", "PASS", "PASSPHRASE", "PASSWD", "PASSWORD", "SALT", "SECRET", "TOKEN"];
/// These say so only as the last word.
const SECRET_ENDINGS: [&str; 9] = ["AUTH", "AUTHORIZATION", "COOKIE", "KEY", "PAT", "PW", "PWD", "SIG", "WEBHOOK"];
/// These hold one although their words do not tell.
const SECRET_NAMES: [&str; 4] = ["BW_SESSION", "OP_SESSION", "SENTRY_DSN", "WEBHOOK_URL"];
/// A name that ends like this is about a secret, and holds none.
#[rustfmt::skip]
const HARMLESS_ENDINGS: [&str; 32] = [
    "ALGORITHM", "ARN", "AUDIENCE", "BACKEND", "DIR", "ENABLED", "ENDPOINT", "EXPIRY", "FILE", "HASHER", "HEADER",
    "HELPER", "HOST", "ID", "ISSUER", "LENGTH", "LIMIT", "MANAGER", "MODE", "MS", "NAME", "PATH", "PREFIX",
    "PROVIDER", "REGION", "SCOPE", "STORE", "TTL", "TYPE", "URI", "URL", "USER",
];
/// So is one with any of these words.
const HARMLESS_WORDS: [&str; 7] = ["CACHE", "PARTITION", "PRIMARY", "PUBLIC", "PUBLISHABLE", "ROUTING", "SORT"];
/// Defaults and switches, which protect nothing.
#[rustfmt::skip]
const COMMON_VALUES: [&str; 33] = [
    "admin", "clickhouse", "default", "development", "disabled", "dummy", "elasticsearch", "enabled", "false",
    "guest", "keycloak", "local", "localhost", "minioadmin", "mongodb", "mysql", "none", "null", "pass", "password",
    "postgres", "postgresql", "production", "rabbitmq", "redis", "required", "root", "secret", "test", "testing",
    "token", "true", "undefined",
];
/// A value of plain words with one of these in it is waiting to be filled in.
const UNFILLED_MARKS: [&str; 7] = ["change", "example", "placeholder", "replace", "todo", "xxx", "your"];

/// Where a secret's value can be replaced without harm to other text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rarity {
    /// Nowhere.
    Common,
    /// Only after its name, since it could be a word or a number.
    Ordinary,
    /// Anywhere.
    Distinctive,
}

/// Whether a variable or a header of this name holds a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let Some(last) = words.last().map(String::as_str) else { return false };
    if SECRET_NAMES.iter().any(|known| words.join("_").ends_with(known)) {
        return true;
    }
    if HARMLESS_ENDINGS.contains(&last) || words.iter().any(|word| HARMLESS_WORDS.contains(&word.as_str())) {
        return false;
    }
    // As in `PGPASSWORD`, words are not always kept apart.
    let is_secret_word = |word: &String| {
        let is_glued = ["PASS", "PASSWD", "PASSWORD", "SECRET", "TOKEN"].iter().any(|end| word.ends_with(end));
        SECRET_WORDS.contains(&word.as_str()) || (is_glued && !["BYPASS", "COMPASS"].contains(&word.as_str()))
    };
    let is_kind_of_key = |pair: &[String]| ["ACCESS", "API", "PRIVATE"].contains(&pair[0].as_str()) && pair[1] == "KEY";
    let has_secret_ending = SECRET_ENDINGS.contains(&last) && name != "PWD";
    has_secret_ending || words.iter().any(is_secret_word) || words.windows(2).any(is_kind_of_key)
}

/// `dbPassword2` and `DB_PASSWORD_2` both have the words `DB` and `PASSWORD`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if follows_lower_case && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_uppercase());
        follows_lower_case = letter.is_ascii_lowercase();
    }
    spaced.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The password in a value such as `postgres://user:password@host`.
pub(crate) fn password_in_url(value: &str) -> Option<&str> {
    let address = value.split_once("://")?.1.split(' ').next()?;
    let (user, password) = address.rsplit_once('@').filter(|(_, host)| !is_digest(host))?.0.split_once(':')?;
    // A password may hold a slash. But in `host:8080/path@x`, the `@` is part of the path.
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    Some(password).filter(|password| *password != user && !user.contains('/') && !is_port)
}

/// Whether a value is the name of something, such as `jobs:queue`, under a variable whose `KEY` may mean just that.
pub(super) fn is_key_of_a_lookup(name: &str, value: &str) -> bool {
    let is_plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_lowercase()) || part.parse::<u16>().is_ok();
    let stem = name.strip_suffix("_KEY").filter(|stem| !is_secret_name(&format!("{stem}_KEY_X")));
    stem.is_some() && value.contains(['_', ':', '/', '.']) && value.split(['_', ':', '/', '.', '-']).all(is_plain)
}

/// Whether this follows the `@` of an image's name, as in `docker://alpine:3.19@sha256:…`.
pub(super) fn is_digest(text: &str) -> bool {
    ["sha256:", "sha384:", "sha512:"].iter().any(|algorithm| text.starts_with(algorithm))
}

impl Rarity {
    pub(super) fn of(value: &str) -> Self {
        let has = |test: fn(&char) -> bool| value.chars().any(|c| test(&c));
        let lower = value.to_lowercase();
        let is_words = !has(|c| !c.is_alphabetic() && !"-_. ".contains(*c));
        let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
            && (value == lower || value.contains('.'));
        let is_reference = value.starts_with('<') && value.ends_with('>')
            || value.strip_prefix('$').is_some_and(|name| name.starts_with(['{', '(']) || name == name.to_uppercase());
        let is_unfilled = is_words && UNFILLED_MARKS.iter().any(|mark| lower.contains(mark));
        let is_common = COMMON_VALUES.contains(&lower.as_str()) || !has(|c| c.is_alphanumeric());
        if value.len() < 4 || is_common || is_path || is_reference || is_unfilled {
            return Self::Common;
        }
        let has_inner_capital = value.chars().skip(1).any(char::is_uppercase) && has(|c| c.is_lowercase());
        let is_mixed = has(|c| c.is_alphabetic()) && (!is_words || has_inner_capital);
        if value.len() >= 12 || (value.len() >= 7 && is_mixed) { Self::Distinctive } else { Self::Ordinary }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_whether_it_holds_a_secret() {
        let secret = "DB_PASSWORD PGPASSWORD MYSQL_PWD dbPassword2 SECRET_KEY_BASE GITHUB_TOKEN_PROD API_KEY_OLD STRIPE_KEY \
            x-api-key Authorization _authToken SMTP_PASS KEY SSHPASS BW_SESSION DISCORD_WEBHOOK_URL Pwd AccountKey";
        for name in secret.split_whitespace() {
            assert!(is_secret_name(name), "{name}");
        }
        let harmless = "PWD OLDPWD PATH GIT_AUTHOR_NAME SSH_AUTH_SOCK MAX_TOKENS TOKENIZERS_PARALLELISM PASSWORD_FILE TOKEN_URL \
            AWS_ACCESS_KEY_ID NEXT_PUBLIC_API_KEY CACHE_KEY KEYBOARD COMPASS AUTH_PROVIDER PASSWORD_HASHER _";
        for name in harmless.split_whitespace() {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn only_a_value_that_no_text_holds_by_chance_is_distinctive() {
        for (rarity, values) in [
            (
                Rarity::Common,
                "1 yes True postgres changeme your-api-key-here /run/secrets/db ${OTHER} $OTHER <token> ******",
            ),
            (Rarity::Ordinary, "swordfish 482913 Monday my-app abc1"),
            (
                Rarity::Distinctive,
                "hunter2 p@ssword OpenSesame correct-horse-battery 402918374650 /k3Jd9+aQ $2b$10$abcdef",
            ),
        ] {
            for value in values.split(' ') {
                assert_eq!(Rarity::of(value), rarity, "{value}");
            }
        }
    }
}
