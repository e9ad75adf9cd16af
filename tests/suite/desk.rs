//! A folder of files to run `glsl-dump` in.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

pub struct Desk {
    pub folder: TempDir,
    pub has_driver: bool,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Desk {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let desk = Self { folder: tempfile::tempdir().unwrap(), has_driver: true };
        files.iter().for_each(|(name, text)| desk.write(name, text));
        desk
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// The command with the arguments of a line, which single spaces separate.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_glsl-dump"));
        command.args(line.split(' ')).current_dir(&self.folder).env("KERNELINE_CACHE_DIR", "");
        if !self.has_driver {
            command.env("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json");
        }
        command
    }

    pub fn call(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) -> Outcome {
        let outcome = self.call(line);
        assert_eq!(outcome.code, 0, "{}", outcome.err);
        outcome
    }

    #[track_caller]
    pub fn fails(&self, line: &str, cause: &str) {
        let Outcome { code, err, .. } = self.call(line);
        assert!(code == 1 && err.contains(cause), "{code}: {err}");
    }
}
