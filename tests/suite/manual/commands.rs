//! The `sh` blocks. A page's commands run in their order, as if pasted at the top of a checkout.
//! Those of other programs than `glsl-dump` are only held against the checkout and CI.

use std::fs;
use std::path::{Path, PathBuf};

use kerneline::runtime::Api;

use super::{blocks, pages};
use crate::desk::Desk;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The largest number that an `--arg` keeps.
const MAX_ARG: u32 = 32;

/// The commands on each line of a block, without comments, quotes and redirections.
fn lines(block: &str) -> Vec<Vec<String>> {
    let text = block.replace("\\\n", " ").replace("&&\n", "&& ").replace(['"', '\''], "");
    let bare = |command: &str| command.split(" > ").next().unwrap().trim().to_owned();
    let code = text.lines().map(|line| line.split('#').next().unwrap().trim());
    code.filter(|line| !line.is_empty()).map(|line| line.split("&&").map(bare).collect()).collect()
}

/// The same arguments with small data, and with no time to search or to measure.
fn quick(args: &[&str]) -> String {
    let mut words = Vec::new();
    for (before, &word) in [""].iter().chain(args).zip(args) {
        words.push(match (*before, word.split_once('=')) {
            ("--budget", _) => "0".into(),
            ("--size", _) => "small".into(),
            ("--arg", Some((name, value))) if let Ok(number) = value.parse::<u32>() => {
                format!("{name}={}", number.min(MAX_ARG))
            }
            _ => word.into(),
        });
    }
    if matches!(args, ["bench" | "tune", ..]) && !args.contains(&"--budget") {
        words.push("--budget 0".into());
    }
    words.join(" ")
}

/// A reader's shell, who follows one page.
struct Shell {
    /// The current folder of the checkout, which is only read.
    folder: PathBuf,
    /// Stands for that folder. It gets the files that commands name.
    desk: Desk,
    /// The files that were named, and all that was printed.
    seen: String,
}

impl Shell {
    fn new() -> Self {
        Self { folder: ROOT.into(), desk: Desk::with(&[]), seen: String::new() }
    }

    /// The files and folders of the checkout that a word names. It may have a `*` in its last part.
    fn expand(&self, word: &str) -> Vec<String> {
        let Some((start, end)) = word.split_once('*') else {
            return Vec::from_iter(self.folder.join(word).exists().then(|| word.into()));
        };
        let entries = self.folder.join(start).read_dir().into_iter().flatten();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.ends_with(end)).map(|name| format!("{start}{name}")).collect()
    }

    fn copy(&mut self, from: &str, to: &str) -> Result<(), String> {
        let bytes = fs::read(self.folder.join(from)).map_err(|it| format!("{from}: {it}"))?;
        self.seen += str::from_utf8(&bytes).unwrap_or("");
        self.desk.write(to, bytes);
        Ok(())
    }

    fn line(&mut self, commands: &[String]) -> Result<(), String> {
        let folder = self.folder.clone();
        for command in commands {
            let words = Vec::from_iter(command.split_whitespace());
            self.command(&words).map_err(|cause| format!("`{command}`: {cause}"))?;
        }
        // In `cd x && y`, the page means the folder for `y` alone.
        if commands.len() > 1 {
            self.folder = folder;
        }
        Ok(())
    }

    fn command(&mut self, words: &[&str]) -> Result<(), String> {
        match *words {
            ["glsl-dump" | "./glsl-dump", ref args @ ..]
            | ["cargo", "run", "-q", "--", ref args @ ..] => self.dump(args),
            ["cd", folder] => {
                self.folder.push(folder);
                require(self.folder.is_dir(), "there is no such folder")
            }
            // The desk also stands for the phone's folder.
            ["cp", ref files @ .., "."] | ["adb", "push", ref files @ .., _] => {
                let mut sources = files.iter().filter(|file| !file.starts_with("target/"));
                sources.try_for_each(|file| self.copy(file, base_name(file)))
            }
            ["adb", "pull", file] => {
                require(self.desk.folder.path().join(base_name(file)).exists(), "nothing wrote it")
            }
            // These prepare the reader's machine, and use nothing of ours.
            ["adb", "shell", "cd", _]
            | ["chmod" | "export" | "mkdir" | "rustup", ..]
            | ["cargo", "install", "--locked", "cargo-fuzz" | "cargo-mutants"] => Ok(()),
            [setting, ref rest @ ..] if setting.contains('=') => self.command(rest),
            [] => Ok(()),
            _ => self.other(words),
        }
    }

    fn dump(&mut self, args: &[&str]) -> Result<(), String> {
        let mut expanded = Vec::new();
        for (before, &word) in [""].iter().chain(args).zip(args) {
            let name = word.rsplit('=').next().unwrap();
            let is_output = matches!(*before, "-o" | "--out");
            let files = if is_output { Vec::new() } else { self.expand(name) };
            for file in files.iter().filter(|file| file.contains('.')) {
                // What the page has written comes before a leftover in the checkout.
                if !self.desk.folder.path().join(file).exists() {
                    self.copy(file, file)?;
                }
            }
            expanded.extend(if word.contains('*') { files } else { vec![word.into()] });
        }
        let outcome = self.desk.call(&quick(&Vec::from_iter(expanded.iter().map(String::as_str))));
        self.seen += &(outcome.out + &outcome.err);
        require(outcome.code == 0, &outcome.err)
    }

    /// All that it names must exist. If it names nothing, CI must run its like.
    fn other(&self, words: &[&str]) -> Result<(), String> {
        let program = base_name(words[0]);
        let is_known = ["cargo", "cmake", "pip", "python", "python3"].contains(&program);
        let is_script = words[0].contains('/') && self.folder.join(words[0]).is_file();
        require(is_known || is_script, "this test doesn't know that kind of command")?;
        let mut names_something = self.folder != Path::new(ROOT);
        for (before, &word) in [""].iter().chain(words).zip(words) {
            let package = words.iter().skip_while(|&&it| it != "-p").nth(1);
            let package = package.map_or(Some(self.folder.clone()), |name| package_folder(name));
            let has_target = |kind: &str| {
                let table = format!("[[{}]]\nname = \"{word}\"", before.trim_start_matches('-'));
                let path = package.as_ref().map(|folder| folder.join(kind).join(word));
                path.is_some_and(|it| it.is_dir() || it.with_extension("rs").is_file())
                    || manifest(Path::new(ROOT)).contains(&table)
            };
            let exists = match *before {
                "-p" => package.is_some(),
                "--bench" => has_target("benches"),
                "--bin" => has_target("src/bin"),
                "--example" => has_target("examples"),
                "--test" => has_target("tests"),
                _ if is_in_checkout(word) => !self.expand(word).is_empty(),
                _ => continue,
            };
            require(exists, &format!("there is no `{word}`"))?;
            names_something = true;
        }
        require(
            names_something || ci_runs(program, words.get(1).unwrap_or(&"")),
            "CI runs nothing like it",
        )
    }
}

fn require(holds: bool, cause: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause.into()) }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Whether a word is a path, and neither to what a build makes nor to the reader's own files.
fn is_in_checkout(word: &str) -> bool {
    word.contains('/') && !word.starts_with(['-', '~', '$', '/']) && !word.starts_with("target/")
}

fn manifest(folder: &Path) -> String {
    fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default()
}

fn package_folder(name: &str) -> Option<PathBuf> {
    let workspace = manifest(Path::new(ROOT));
    let members = workspace.lines().find(|line| line.starts_with("members"))?;
    let mut folders = members.split('"').skip(1).step_by(2).map(|it| Path::new(ROOT).join(it));
    folders.find(|folder| manifest(folder).contains(&format!("\nname = \"{name}\"")))
}

/// Whether a line of a script in `.ci` has a program, and later an argument.
fn ci_runs(program: &str, argument: &str) -> bool {
    let scripts = Path::new(ROOT).join(".ci").read_dir().unwrap();
    let text = String::from_iter(scripts.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()));
    text.lines().filter(|line| !line.trim_start().starts_with('#')).any(|line| {
        let words = line.split_whitespace().map(|word| base_name(word.trim_matches('"')));
        words.skip_while(|&word| word != program).skip(1).any(|word| word == argument)
    })
}

/// Runs a page's commands. Each shader that it shows, and each text that follows a block of commands,
/// must be from their files or from what they print.
fn follow(page: &str) -> Result<(), String> {
    let (mut shell, mut excerpts, mut previous) = (Shell::new(), Vec::new(), "");
    for (tag, text) in blocks(page) {
        match (std::mem::replace(&mut previous, tag), tag) {
            (_, "sh") => lines(text).iter().try_for_each(|line| shell.line(line))?,
            (_, "glsl" | "wgsl") => excerpts.extend(text.lines()),
            // A line may start with the device's name.
            ("sh", "text") if page.contains(&format!("```\n\n```text\n{text}")) => {
                excerpts.extend(text.lines().map(|it| it.split_once(": ").map_or(it, |it| it.1)))
            }
            _ => {}
        }
    }
    let stray = excerpts.into_iter().find(|line| !shell.seen.contains(line.trim()));
    stray.map_or(Ok(()), |line| Err(format!("no file and no output has `{line}`")))
}

#[test]
fn the_commands_of_every_page_work() {
    let has_driver = crate::support::device(Api::Es).is_some();
    let measures = |page: &str| {
        let scripts = blocks(page).filter(|&(tag, _)| tag == "sh");
        scripts.map(|it| it.1).any(|it| it.contains("dump bench") || it.contains("dump tune"))
    };
    let pages = pages().into_iter().filter(|(_, page)| has_driver || !measures(page));
    let failures = Vec::from_iter(
        pages.filter_map(|(name, page)| Some(format!("{name}: {}", follow(&page).err()?))),
    );
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_wrong_page_is_caught() {
    for (script, cause) in [
        ("glsl-dump missing.comp", "missing.comp"),
        ("glsl-dump examples/matmul.kir --no-such-flag", "unexpected argument"),
        ("npm install", "that kind of command"),
        ("cargo publish", "CI runs nothing like it"),
        ("cargo bench --bench missing", "no `missing`"),
        ("cargo run -p kerneline-ir --example differential", "no `differential`"),
        ("python benches/missing.py", "no `benches/missing.py`"),
        ("glsl-dump examples/matmul.kir\n```\n\n```glsl\nint absent;", "has `int absent;`"),
    ] {
        let error = follow(&format!("\n```sh\n{script}\n```\n")).unwrap_err();
        assert!(error.contains(cause), "{script}: {error}");
    }
}
