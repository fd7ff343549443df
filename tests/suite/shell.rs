//! Running `mlp` in a temporary folder. `MLP_BINARY` names the program if it has been moved.

use std::process::{Command, Output};

use crate::common::{Folder, assert_says};

impl Folder {
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(
            std::env::var_os("MLP_BINARY").unwrap_or(env!("CARGO_BIN_EXE_mlp").into()),
        );
        command.args(line.split_whitespace()).current_dir(self.0.path());
        // The user's own saved tuning stays out of it, but not the driver's compiled shaders.
        if let Some(cache) =
            dirs::cache_dir().filter(|_| std::env::var_os("MESA_SHADER_CACHE_DIR").is_none())
        {
            command.env("MESA_SHADER_CACHE_DIR", cache);
        }
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// The (stdout, stderr) of a command that must end with `status`.
    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> (String, String) {
        let Output { status: ended, stdout, stderr } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(ended.code(), Some(status), "mlp {line}\n{stdout}{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn stdout(&self, line: &str) -> String {
        self.run(line, 0).0
    }

    /// The last JSON line.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(self.stdout(&format!("{line} --json")).lines().last().unwrap())
            .unwrap()
    }

    /// The last column of each row that `mlp predict` prints.
    #[track_caller]
    pub fn predictions(&self, line: &str) -> Vec<f32> {
        let sheet = self.stdout(&format!("predict {line}"));
        sheet.lines().skip(1).map(|row| row.rsplit(',').next().unwrap().parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, parts: &[&str]) {
        assert_says(&self.run(line, 1).1, parts);
    }
}
