//! Signals, slips and failed writes, none of which may cost a user a model or a run.

use std::ops::ControlFlow;

use wgpu_mlp::*;

use crate::command::{TRAIN, spirals};
use crate::common::*;

/// Sends a signal to a run after its third epoch, and returns its last line, if it ends well.
#[cfg(unix)]
fn signalled(folder: &Folder, line: &str, signal: &str) -> Option<serde_json::Value> {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};
    let mut child = folder
        .command(&format!("{line} --json"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.nth(2).unwrap().unwrap();
    Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
    let last = lines.map_while(|line| line.ok()).last();
    child.wait().unwrap().success().then(|| serde_json::from_str(&last.unwrap()).unwrap())
}

#[cfg(unix)]
#[test]
fn a_signal_at_any_moment_leaves_a_checkpoint_that_resumes() {
    let train = format!("{TRAIN} --optimizer adam --device cpu --batch 8 --epochs 300");
    let folder = spirals();
    folder.stdout(&format!("{train} --out whole"));
    let whole = Model::load(folder.path("whole")).unwrap().mlp;
    for signal in ["INT", "TERM", "KILL"] {
        let train = format!("{train} --out m --checkpoint {signal}");
        folder.write("m", "the old model");
        let result = signalled(&folder, &train, signal);
        assert_eq!(result.map(|it| it["interrupted"] == true), (signal != "KILL").then_some(true));
        assert_eq!(folder.read("m"), b"the old model");
        folder.fails(&train, &["unfinished run", "--resume"]);
        folder.stdout(&format!("{train} --resume"));
        assert_eq!(Model::load(folder.path("m")).unwrap().mlp, whole, "{signal}");
    }
    folder.stdout(&format!("{TRAIN} --epochs 1 --out m --checkpoint INT"));
    let names = std::fs::read_dir(folder.path("")).unwrap().map(|it| it.unwrap().file_name());
    assert!(!names.into_iter().any(|name| name.to_string_lossy().ends_with(".partial")));
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_with_no_checkpoint_is_saved_beside_its_model() {
    let (folder, train) =
        (spirals(), format!("{TRAIN} --device cpu --epochs 100000 --out m.safetensors"));
    let result = signalled(&folder, &train, "TERM").unwrap();
    assert_eq!(result["model"], "m.safetensors");
    let first = folder.read("m.safetensors");
    let result = signalled(&folder, &train, "TERM").unwrap();
    assert_eq!(result["model"], "m.interrupted-2.safetensors");
    assert_eq!(folder.read("m.safetensors"), first);
    assert!(!Checkpoint::load(folder.path("m.interrupted.safetensors")).unwrap().is_finished());
}

#[test]
fn an_output_replaces_no_input_and_no_read_only_file() {
    let folder = spirals();
    for name in ["train-images", "train-labels", "t10k-images", "t10k-labels"] {
        folder.write(name, idx(&[2], &[0, 1]));
    }
    folder.fails("train . --out t10k-labels", &["given twice"]);
    let piped = folder
        .command("train - --labels y.npy --out x.npy")
        .stdin(std::fs::File::open(folder.path("x.npy")).unwrap())
        .output();
    assert_says(&String::from_utf8_lossy(&piped.unwrap().stderr), &["given twice"]);

    folder.stdout(&format!("{TRAIN} --epochs 1 --out m"));
    folder.fails("predict m x.npy --out m", &["given twice"]);
    folder.fails(&format!("{TRAIN} --out other --checkpoint m"), &["not a checkpoint"]);
    let mut permissions = folder.path("m").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(folder.path("m"), permissions).unwrap();
    folder.fails(&format!("{TRAIN} --out m"), &["read-only"]);
}

#[test]
fn abandoned_partial_files_are_cleared_away_but_not_one_being_written() {
    use std::io::Write;
    let folder = Folder::new();
    let abandoned = folder.write(".mlp-killed.partial", "half a checkpoint");
    let mut living = AtomicFile::create(folder.path("living")).unwrap();
    living.write_all(b"whole").unwrap();
    check_writable(folder.path("m")).unwrap();
    living.commit().unwrap();
    assert!(!abandoned.exists() && folder.read("living") == b"whole");
}

#[test]
fn a_failed_checkpoint_ends_no_run_and_a_finished_model_is_rescued() {
    let folder = Folder::new();
    let files =
        Files { out: Some(folder.path("m")), checkpoint: Some(folder.path("run")), resume: false };
    let mut job = Job::new(data::spirals(90, 3, 0).unwrap());
    (job.overrides.epochs, job.overrides.hidden) = (Some(3), Some(vec![4]));
    let mut failures = 0;
    let outcome = job.run(&files, |progress| {
        match progress {
            // Folders in their place make both files fail, as a lock on them would on Windows.
            Progress::Started(_) => {
                ["m", "run"].iter().for_each(|it| std::fs::create_dir(folder.path(it)).unwrap())
            }
            Progress::CheckpointFailed(_) => failures += 1,
            Progress::Advanced(..) => {}
        }
        ControlFlow::Continue(())
    });
    assert_says(&message(outcome), &["cannot write", "saved as", "m.rescued"]);
    let rescued = Model::load(folder.path("m.rescued")).unwrap();
    assert_eq!((failures, rescued.training.unwrap().history.epochs.len()), (3, 3));
}

#[test]
fn a_cell_or_row_past_its_limit_is_refused_at_once() {
    let folder = Folder::new();
    folder.write("t.csv", format!("x,y\n1,a\n2,{}\n", "b".repeat(5 << 20)));
    folder.fails("train t.csv --target y --out m", &["line 3", "cell", "4 MiB"]);
    // A row with no end at all.
    let endless = Job::new(Data::reader(std::io::repeat(b',')).target("y"));
    assert_says(&message(endless.train()), &["line 1", "16 MiB"]);
}

#[test]
fn predictions_replace_their_file_only_when_all_are_there() {
    let folder = Folder::new();
    folder.write("t.csv", "x,y\n1.5,1\n2.5,2.5\n3.5,3\n");
    folder.stdout("train t.csv --target y --hidden 2 --out m");
    assert_eq!(folder.stdout("predict m t.csv --out answers.csv"), "");
    let answers = folder.read("answers.csv");
    assert_eq!(answers, folder.stdout("predict m t.csv").as_bytes());
    folder.write("late.csv", format!("x\n{}oops\n", "1.5\n".repeat(20_000)));
    folder.fails("predict m late.csv --out answers.csv", &["line 20002", "left as it was"]);
    assert_eq!(folder.read("answers.csv"), answers);
}
