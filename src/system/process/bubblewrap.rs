//! Confines a program with bubblewrap: namespaces for files, processes and the network, and a seccomp filter.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::environment::Environment;
use super::launch::Launch;
use super::seccomp;
use crate::system::text::one_line;

/// The shell opens the filter as descriptor 4, where bubblewrap reads it.
const WITH_FILTER: &str = r#"exec "$@" 4<"$0""#;
/// With these, git compares only what a cover has in common with its file, and so takes it for unchanged.
const GIT_IGNORING_COVERS: &str = "'core.checkStat=minimal' 'core.trustctime=false'";

/// What a confined program can do with a path and all below it. For one path, the later of these wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    Writable,
    ReadOnly,
    Hidden,
}

/// Resolved paths that exist. A deeper one overrides a folder above it, and all else is read-only.
pub(crate) type Mounts = BTreeMap<PathBuf, Exposure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the `bwrap` program is not on PATH; install bubblewrap, as with `apt install bubblewrap`")]
    NotInstalled,
    #[error(
        "bubblewrap cannot start here ({0}); allow user namespaces for it, which containers and Ubuntu's AppArmor forbid by default"
    )]
    Refused(String),
    #[error("it cannot be set up: {0}")]
    Setup(#[from] io::Error),
}

#[derive(Debug)]
pub(crate) struct Bubblewrap {
    program: PathBuf,
    /// Holds the filter, the files that cover hidden ones, and the programs' temporary folder.
    own: TempDir,
    git_settings: String,
}

impl Bubblewrap {
    /// Finds bubblewrap and tries it.
    pub(crate) fn new(env: &Environment) -> Result<Self, Unavailable> {
        let filter = seccomp::filter()?;
        let program = env.find_program(Path::new("bwrap"), Path::new("/")).ok_or(Unavailable::NotInstalled)?;
        let parent = Path::new(env.get("TMPDIR").unwrap_or("/tmp")).canonicalize()?;
        let own = tempfile::Builder::new()
            .prefix("qport-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)?;
        fs::write(own.path().join("filter"), filter)?;
        fs::create_dir(own.path().join("tmp"))?;

        let git_settings =
            Vec::from_iter(env.get("GIT_CONFIG_PARAMETERS").into_iter().chain([GIT_IGNORING_COVERS])).join(" ");
        let bubblewrap = Self { program, own, git_settings };
        let words = bubblewrap.command(Mounts::new(), false, &[])?;
        let mut probe = Launch::new(&words[0], env, Path::new("/"));
        probe.args(&words[1..]).args(["/bin/sh", "-c", ":"]);
        match probe.output_blocking()? {
            output if output.status.success() => Ok(bubblewrap),
            output => Err(Unavailable::Refused(one_line(&String::from_utf8_lossy(&output.stderr), 300))),
        }
    }

    /// The words that go before a program's, to confine it.
    pub(crate) fn command(&self, mut mounts: Mounts, has_network: bool, unset: &[String]) -> io::Result<Vec<OsString>> {
        let own = |name| self.own.path().join(name);
        let mut words: Vec<OsString> = ["/bin/sh", "-c", WITH_FILTER].map(Into::into).into();
        words.extend([own("filter").into(), self.program.clone().into()]);
        let mut add = |flags: &str, paths: &[&Path]| {
            words.extend(flags.split(' ').map(OsString::from).chain(paths.iter().map(Into::into)))
        };
        add("--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --die-with-parent --seccomp 4", &[]);
        if !has_network {
            add("--unshare-net", &[]);
        }
        add("--ro-bind / / --dev /dev --proc /proc --setenv TMPDIR", &[&own("tmp")]);
        for name in unset {
            add("--unsetenv", &[name.as_ref()]);
        }

        // The filter stays out of reach even if the folder around it is writable.
        mounts.extend([(self.own.path().to_owned(), Exposure::ReadOnly), (own("tmp"), Exposure::Writable)]);
        pin_folders(&mut mounts);
        let has_mount_below = |folder: &Path| mounts.keys().any(|path| path != folder && path.starts_with(folder));
        let mut covers_work = false;
        for (path, exposure) in &mounts {
            match exposure {
                Exposure::Writable => add("--bind-try", &[path, path]),
                Exposure::ReadOnly => add("--ro-bind-try", &[path, path]),
                // It can be passed through, to reach what is exposed below it, but not listed.
                Exposure::Hidden if has_mount_below(path) => add("--perms 0111 --tmpfs", &[path]),
                // If git could look inside, it would take the files for deleted, and commit that.
                Exposure::Hidden if path.is_dir() => add("--perms 0000 --tmpfs", &[path]),
                Exposure::Hidden => {
                    covers_work |= path.ancestors().any(|folder| mounts.get(folder) == Some(&Exposure::Writable));
                    add("--ro-bind", &[&self.cover_for(path)?, path]);
                }
            }
        }
        if covers_work {
            add("--setenv GIT_CONFIG_PARAMETERS", &[self.git_settings.as_ref()]);
        }
        for (path, exposure) in &mounts {
            if *exposure == Exposure::Hidden && path.is_dir() {
                add("--remount-ro", &[path]);
            }
        }
        add("--", &[]);
        Ok(words)
    }

    /// An empty file that cannot be read, with the size, the time and the executable bit of the one that it hides.
    fn cover_for(&self, hidden: &Path) -> io::Result<PathBuf> {
        let metadata = hidden.metadata()?;
        let cover = tempfile::NamedTempFile::new_in(self.own.path())?;
        cover.as_file().set_len(metadata.len())?;
        cover.as_file().set_modified(metadata.modified()?)?;
        cover.as_file().set_permissions(PermissionsExt::from_mode(metadata.mode() & 0o100))?;
        let name = self.own.path().join(format!("cover-{}-{}", metadata.dev(), metadata.ino()));
        cover.persist(&name)?;
        Ok(name)
    }
}

/// Makes a mount of each writable folder above a guarded path. Renaming one would carry the path away from its guard.
fn pin_folders(mounts: &mut Mounts) {
    let mut pinned = Vec::new();
    for path in mounts.iter().filter(|(_, exposure)| **exposure != Exposure::Writable).map(|(path, _)| path) {
        let between: Vec<_> = path.ancestors().skip(1).take_while(|folder| !mounts.contains_key(*folder)).collect();
        let above = path.ancestors().nth(between.len() + 1).and_then(|folder| mounts.get(folder));
        pinned.extend(between.into_iter().filter(|_| above == Some(&Exposure::Writable)).map(Path::to_owned));
    }
    mounts.extend(pinned.into_iter().map(|folder| (folder, Exposure::Writable)));
}
