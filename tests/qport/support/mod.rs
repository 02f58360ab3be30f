//! An isolated world for each test: its own HOME, PATH, repository and mock server.

pub(crate) mod claude_hooks;
pub(crate) mod client;
pub(crate) mod fake_claude;
pub(crate) mod minio;
pub(crate) mod mock;
pub(crate) mod pty;
pub(crate) mod rules;
pub(crate) mod site;
pub(crate) mod tls;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use self::mock::Mock;

/// The only programs that a test can reach, so that none finds a real `claude`.
const PROGRAMS: [&str; 20] = [
    "bash", "cat", "chmod", "cp", "env", "git", "grep", "head", "ln", "ls", "mkdir", "mv", "rm", "sed", "seq", "sh",
    "sleep", "timeout", "touch", "tr",
];

/// These stand in for what only GNU's tools can do.
const SCRIPTS: [(&str, &str); 2] = [("rewrite", "tests/scripts/rewrite"), ("apart", "tests/scripts/apart")];

pub(crate) const BYPASS: &str = "--permission-mode=bypassPermissions";

pub(crate) struct World {
    pub mock: Mock,
    pub root: PathBuf,
    /// Where commands run.
    pub folder: PathBuf,
    pub env: Vec<(String, String)>,
    _guard: tempfile::TempDir,
}

impl World {
    /// A folder outside git.
    pub(crate) fn plain() -> Self {
        let (guard, mock) = (tempfile::tempdir().unwrap(), Mock::start());
        let root = guard.path().canonicalize().unwrap();
        for name in ["bin", "home", "repo"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        for name in PROGRAMS {
            if let Some(program) = find_program(name) {
                std::os::unix::fs::symlink(program, root.join("bin").join(name)).unwrap();
            }
        }
        for (name, script) in SCRIPTS {
            std::os::unix::fs::symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join(script), root.join("bin").join(name))
                .unwrap();
        }
        fs::write(root.join("home/.gitconfig"), "[user]\nname = test\nemail = test@localhost\n").unwrap();
        let path = |name| root.join(name).display().to_string();
        let env = [("HOME", path("home")), ("PATH", path("bin")), ("ANTHROPIC_BASE_URL", mock.url.clone())];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let managed = path("managed");
        let world = Self { mock, folder: root.join("repo"), root, env, _guard: guard };
        let world = world.with("QPORT_MANAGED_DIR", &managed);
        world.with("ANTHROPIC_API_KEY", "test-key").with("GIT_CONFIG_NOSYSTEM", "1").with("TZ", "UTC")
    }

    /// A repository with one commit on `main`.
    pub(crate) fn new() -> Self {
        let world = Self::plain();
        git2::Repository::init_opts(&world.folder, git2::RepositoryInitOptions::new().initial_head("main")).unwrap();
        world.write("src/lib.rs", "pub fn answer() -> u32 {\n    41\n}\n");
        world.write("README.md", "# Sample\n");
        world.commit("First commit");
        world
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.env.retain(|(earlier, _)| earlier != name);
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Puts one more of this machine's programs on the PATH.
    pub(crate) fn offer(&self, name: &str) {
        let program = find_program(name).unwrap_or_else(|| panic!("this test needs {name}"));
        std::os::unix::fs::symlink(program, self.root.join("bin").join(name)).unwrap();
    }

    pub(crate) fn offline(self) -> Self {
        self.with("ANTHROPIC_API_KEY", "")
    }

    pub(crate) fn repository(&self) -> git2::Repository {
        git2::Repository::open(&self.folder).unwrap()
    }

    pub(crate) fn commit(&self, message: &str) {
        let repository = self.repository();
        let mut index = repository.index().unwrap();
        index.add_all(["*"], git2::IndexAddOption::DEFAULT, None).unwrap();
        index.write().unwrap();
        let tree = repository.find_tree(index.write_tree().unwrap()).unwrap();
        let parent = repository.head().and_then(|head| head.peel_to_commit()).ok();
        let author = git2::Signature::now("test", "test@localhost").unwrap();
        repository.commit(Some("HEAD"), &author, &author, message, &tree, &parent.iter().collect::<Vec<_>>()).unwrap();
    }

    pub(crate) fn git(&self, args: &str) {
        let settings = ["-c", "protocol.file.allow=always"];
        Ran(self.program("git").args(settings).args(args.split(' ')).output().unwrap()).expect(0);
    }

    /// Runs a script as the user. It stops at the first command that fails.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) {
        finish(self.program("bash").args(["-ec", script]).spawn().unwrap()).expect(0);
    }

    /// All that is in the work tree, apart from git's folder and the store: each mode, and each content or link target.
    pub(crate) fn tree(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let mut walk = ignore::WalkBuilder::new(&self.folder);
        walk.standard_filters(false)
            .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".port_sessions");
        let describe = |path: PathBuf| {
            let target = path.read_link().map(|target| target.into_os_string().into_encoded_bytes());
            let content = target.or_else(|_| fs::read(&path)).unwrap_or_default().escape_ascii().to_string();
            (path.strip_prefix(&self.folder).unwrap().to_owned(), (path.symlink_metadata().unwrap().mode(), content))
        };
        walk.build().skip(1).map(|entry| describe(entry.unwrap().into_path())).collect()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn make_pipe(&self, name: &str) {
        assert!(
            Command::new(find_program("mkfifo").unwrap())
                .env_clear()
                .arg(self.folder.join(name))
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    pub(crate) fn config(&self) -> qport::Config {
        qport::Config::new(&self.folder).with_env(self.env.clone())
    }

    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.root.join("bin").join(program));
        command.env_clear().envs(self.env.clone()).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_qport"));
        command.args(args);
        command
    }

    /// Like [`Self::command`], with a limit on open files.
    pub(crate) fn limited_to_files(&self, limit: u32, args: &[&str]) -> Command {
        let mut command = self.program("bash");
        command.args(["-c", &format!(r#"ulimit -n {limit}; exec "$0" "$@""#), env!("CARGO_BIN_EXE_qport")]).args(args);
        command
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        finish(self.spawn(args))
    }

    pub(crate) fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        finish(child)
    }

    /// Runs a command that must succeed.
    pub(crate) fn ok(&self, args: &[&str]) -> Ran {
        self.run(args).expect(0)
    }

    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.ok(&[&["--json"], args].concat()).json()
    }

    /// Starts a session, and returns its ID.
    pub(crate) fn bootstrap(&self, args: &[&str]) -> String {
        self.json(&[&["bootstrap"], args].concat())["session_id"].as_str().unwrap().to_owned()
    }

    pub(crate) fn session_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!(".port_sessions/{id}.json"))
    }

    pub(crate) fn master_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!(".git/qport/masters/{id}.master"))
    }

    /// Makes an edited file the session, as a user would on purpose.
    pub(crate) fn replace_session(&self, id: &str, text: impl AsRef<[u8]>) {
        fs::write(self.session_path(id), text).unwrap();
        self.forget_master(id);
    }

    /// Leaves only the session's file, as if that had been copied here.
    pub(crate) fn forget_master(&self, id: &str) {
        let is_qports_own =
            |path: &PathBuf| ["masters", "receipts", "spares"].iter().any(|area| path.iter().any(|part| part == *area));
        let of_session = self.stored_files().into_iter().filter(|path| path.to_string_lossy().contains(id));
        of_session.filter(is_qports_own).for_each(|path| fs::remove_file(path).unwrap());
    }

    pub(crate) fn session(&self, id: &str) -> Value {
        serde_json::from_slice(&fs::read(self.session_path(id)).unwrap()).unwrap()
    }

    /// Every name of a file in the store, in git's folder too.
    pub(crate) fn stored_files(&self) -> Vec<PathBuf> {
        [".port_sessions", ".git/qport"].map(|name| files_below(&self.folder.join(name))).concat()
    }

    /// The text of every file in the store. That of a master or a sealed log is made readable.
    pub(crate) fn stored_text(&self) -> String {
        let text = |path: &PathBuf| {
            let is_inverted = path.extension().is_some_and(|kind| kind == "master" || kind == "sealed");
            let bytes = fs::read(path)
                .unwrap_or_default()
                .into_iter()
                .map(|byte| if is_inverted && byte != b'\n' { !byte } else { byte });
            String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
        };
        self.stored_files().iter().map(text).collect()
    }
}

pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect()
}

pub(crate) fn finish(child: Child) -> Ran {
    Ran(child.wait_with_output().unwrap())
}

pub(crate) fn signal(child: &Child, name: &str) {
    let status =
        Command::new("/bin/sh").env_clear().args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap();
    assert!(status.success());
}

/// Waits for something that must happen. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Every string in a JSON value, one to a line.
pub(crate) fn strings_in(value: &Value) -> String {
    let join = |values: &mut dyn Iterator<Item = &Value>| values.map(strings_in).collect::<Vec<_>>().join("\n");
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => join(&mut items.iter()),
        Value::Object(fields) => join(&mut fields.values()),
        _ => String::new(),
    }
}

/// The kinds of a session's messages, in order.
pub(crate) fn kinds(session: &Value) -> Vec<&str> {
    rules::items(&session["messages"]).iter().map(|message| message["kind"].as_str().unwrap()).collect()
}

/// A PNG header, which is all that is checked, padded to `len` bytes.
pub(crate) fn png(width: u32, height: u32, len: usize) -> Vec<u8> {
    let mut bytes = [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes()].concat();
    bytes.resize(len, 0);
    bytes
}

pub(crate) struct Ran(pub Output);

impl Ran {
    pub(crate) fn out(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into_owned()
    }

    pub(crate) fn err(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    #[track_caller]
    pub(crate) fn expect(self, code: i32) -> Self {
        assert_eq!(self.0.status.code(), Some(code), "stdout:\n{}\nstderr:\n{}", self.out(), self.err());
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap_or_else(|error| panic!("{error} in {}", self.out()))
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        self.out().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The exit code and both outputs, with what differs from run to run masked.
    pub(crate) fn snapshot(&self) -> String {
        let text = format!(
            "exit {}\n--- stdout\n{}--- stderr\n{}",
            self.0.status.code().unwrap_or(-1),
            self.out(),
            self.err()
        );
        let masks = [
            (r"sess_[a-z0-9]{12}", "sess_ID__________"),
            (r"\S*/\.tmp\w{6}", "$$ROOT"),
            (r"\d{4}-\d\d-\d\d \d\d:\d\d", "YYYY-MM-DD hh:mm"),
            (r"\b[0-9a-f]{10}\b", "COMMIT"),
            (r"(?m)^(Duration|Size|Tokens|Cost|Next request): .*", "$1: …"),
        ];
        masks.iter().fold(text, |text, (pattern, mask)| {
            regex::Regex::new(pattern).unwrap().replace_all(&text, *mask).into_owned()
        })
    }
}

/// Asserts that a text holds each of some others, and shows it if not.
macro_rules! assert_has {
    ($text:expr, $($needle:expr),+ $(,)?) => {{
        let text = &$text;
        $(assert!(text.contains(&$needle[..]), "{:?} is not in:\n{text}", $needle);)+
    }};
}

macro_rules! assert_lacks {
    ($text:expr, $($needle:expr),+ $(,)?) => {{
        let text = &$text;
        $(assert!(!text.contains(&$needle[..]), "{:?} is in:\n{text}", $needle);)+
    }};
}
