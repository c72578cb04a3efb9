//! A suite's folder, and starting programs in it.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use globset::GlobBuilder;
use hipfarm_proto::suite::{CONFIG_FILE, FOLDER_VARIABLE};
use hipfarm_proto::wire::Checkout;
use hipfarm_proto::{limits, text};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::{bundle, processes};

const LISTING_TIME: Duration = Duration::from_secs(120);

pub struct Suite {
    pub folder: PathBuf,
    pub checkout: Checkout,
}

/// A process to start. In all of its text, [`FOLDER_VARIABLE`] stands for the suite's folder.
#[derive(Default)]
pub struct Program {
    pub arguments: Vec<String>,
    /// Further arguments that only the farm has use for, so they are not shown to users.
    pub farm_arguments: Vec<String>,
    /// Relative to the suite's folder.
    pub directory: String,
    /// Changes on top of the suite's own. `None` unsets a variable.
    pub environment: Vec<(String, Option<String>)>,
}

impl Suite {
    pub fn open(checkout: Checkout) -> Result<Suite> {
        let folder = PathBuf::from(&checkout.folder);
        ensure!(folder.is_dir(), "the suite's folder {} is not on this host", folder.display());
        Ok(Suite { folder, checkout })
    }

    /// One of the suite's executables, with the suite's `args` first, so that these outrank them.
    pub fn executable(&self, path: &str, arguments: &[&str]) -> Program {
        let arguments = self
            .checkout
            .arguments
            .iter()
            .cloned()
            .chain(arguments.iter().map(|argument| argument.to_string()));
        Program {
            arguments: [format!("./{path}")].into_iter().chain(arguments).collect(),
            ..Program::default()
        }
    }

    pub fn expand(&self, text: &str) -> String {
        text.replace(FOLDER_VARIABLE, &self.checkout.folder)
    }

    /// The reverse of [`Self::expand`], which makes a listing hold on any host.
    pub fn contract(&self, text: &str) -> String {
        bundle::replace_folder(text, &self.checkout.folder, FOLDER_VARIABLE)
    }

    fn variables<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let of_suite =
            self.checkout.environment.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
        of_suite.chain(program.environment.iter().map(|(name, value)| (name.as_str(), value.as_deref())))
    }

    pub fn command(&self, program: &Program) -> Command {
        let directory = self.folder.join(self.expand(&program.directory));
        let name = self.expand(&program.arguments[0]);
        let path = if name.contains('/') { directory.join(name) } else { name.into() };
        let mut command = Command::new(path);
        command
            .args(program.arguments[1..].iter().map(|argument| self.expand(argument)))
            .args(&program.farm_arguments);
        command.env("HIPFARM_SUITE", &self.folder).env("PWD", &directory).current_dir(directory);
        for (name, value) in self.variables(program) {
            match value {
                Some(value) => command.env(name, self.expand(value)),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// A line for a shell that starts the program in the folder which the suite came from.
    pub fn shell_command(&self, program: &Program) -> String {
        let origin = if self.checkout.origin.is_empty() { "." } else { &self.checkout.origin };
        let quote = |text: &str| {
            shlex::try_quote(&text.replace(FOLDER_VARIABLE, origin)).map_or("''".into(), String::from)
        };
        let directory = Path::new(origin).join(program.directory.replace(FOLDER_VARIABLE, origin));
        let mut words =
            vec!["cd".into(), quote(&directory.components().as_path().to_string_lossy()), "&&".into()];
        let ours = [("HIPFARM_ARTIFACTS", Some("/tmp")), ("HIPFARM_SUITE", Some(origin))];
        let variables: std::collections::BTreeMap<_, _> =
            ours.into_iter().chain(self.variables(program)).collect();
        words.push("env".into());
        words.extend(
            variables
                .iter()
                .filter(|(_, value)| value.is_none())
                .map(|(name, _)| format!("-u {}", quote(name))),
        );
        words.extend(
            variables
                .iter()
                .filter_map(|(name, value)| Some(format!("{}={}", quote(name), quote((*value)?)))),
        );
        words.extend(program.arguments.iter().map(|argument| quote(argument)));
        words.join(" ")
    }

    /// Runs a program that only lists or identifies, and collects what it prints.
    pub async fn ask(&self, program: &Program) -> Result<Answer> {
        let mut command = self.command(program);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = spawn(&mut command).context("can't start it")?;
        let (stdout, stderr) = (read_bounded(child.stdout.take()), read_bounded(child.stderr.take()));
        let answered =
            tokio::time::timeout(LISTING_TIME, async { tokio::try_join!(child.wait(), stdout, stderr) })
                .await;
        let (status, stdout, stderr) =
            answered.map_err(|_| anyhow!("listing its cases took over {LISTING_TIME:?}"))??;
        Ok(Answer(Output { status, stdout, stderr }))
    }
}

async fn read_bounded(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let (mut bytes, pipe) = (Vec::new(), pipe.expect("the stream is piped"));
    match pipe.take(limits::CASE_LIST as u64 / 4).read_to_end(&mut bytes).await? == limits::CASE_LIST / 4 {
        true => Err(std::io::Error::other("it prints without end instead of listing its cases")),
        false => Ok(bytes),
    }
}

pub struct Answer(Output);

impl Answer {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.0.stdout)
    }

    /// An error for an answer that is not the `expected` one, with what the program said.
    pub fn unlike(&self, expected: &str) -> anyhow::Error {
        let Output { status, stdout, stderr } = &self.0;
        let mut said =
            String::from_utf8_lossy(if stderr.is_empty() { stdout } else { stderr }).trim().to_owned();
        text::bound(&mut said, limits::KIB);
        let said = if said.is_empty() { said } else { format!(": {said}") };
        anyhow!("expected {expected}, but it {}{said}", processes::describe(*status))
    }

    pub fn succeeded(self, expected: &str) -> Result<Answer> {
        if self.0.status.success() { Ok(self) } else { Err(self.unlike(expected)) }
    }
}

/// A file that was just unpacked is "busy" while any process forked meanwhile has yet to exec.
pub fn spawn(command: &mut Command) -> std::io::Result<Child> {
    for _ in 0..100 {
        match command.spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(10))
            }
            spawned => return spawned,
        }
    }
    command.spawn()
}

/// The executable files of a folder, as paths relative to it.
pub fn all_executables(folder: &Path) -> Vec<String> {
    let executable = |entry: walkdir::DirEntry| {
        let metadata = entry.path().metadata().ok()?;
        let path = entry.path().strip_prefix(folder).ok()?.to_str()?;
        (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then(|| path.to_owned())
    };
    walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten().filter_map(executable).collect()
}

/// The executables that the patterns name. A pattern that names none is a mistake that would lose cases silently.
pub fn find_executables(folder: &Path, patterns: &[String]) -> Result<BTreeSet<String>> {
    let (all, mut found) = (all_executables(folder), BTreeSet::new());
    for pattern in patterns {
        let glob = GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
        let glob = glob.with_context(|| format!("{CONFIG_FILE}: `executables`"))?.compile_matcher();
        let mut matching = all.iter().filter(|path| glob.is_match(path)).cloned().peekable();
        ensure!(
            matching.peek().is_some(),
            "{CONFIG_FILE}: the pattern {pattern:?} matches no executable file"
        );
        found.extend(matching);
    }
    Ok(found)
}
