//! The manual's commands. Those in `console` blocks are run, page by page, and must print what the page shows. Those
//! in `sh` blocks need what a test lacks, such as a server or a night, so only their arguments are checked.

use std::path::{Path, PathBuf};

use crate::support::{Desk, finish, here};

struct Fence {
    /// What follows the opening backticks.
    label: String,
    text: String,
}

fn pages() -> Vec<(PathBuf, String)> {
    let manual = std::fs::read_dir(here("../docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = manual.filter(|path| path.extension().is_some_and(|end| end == "md")).collect();
    paths.push(here("../README.md"));
    paths.sort();
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn fences(page: &str) -> Vec<Fence> {
    let inside = page.split("\n```").skip(1).step_by(2).map(|fence| fence.split_once('\n').unwrap_or((fence, "")));
    inside.map(|(label, text)| Fence { label: label.into(), text: format!("{text}\n") }).collect()
}

/// A line without its numbers, hashes and spacing, which change with the cross compiler.
fn outline(line: &str) -> String {
    let is_number = |word: &&str| word.trim_start_matches(['(', '+', '-']).starts_with(|c: char| c.is_ascii_digit());
    line.split_whitespace()
        .filter(|word| !is_number(word) && !word.starts_with("findings/"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A folder with the files that the manual takes for granted: a model, an input, and the right answer.
fn desk_of_a_reader() -> Desk {
    let desk = Desk::empty();
    desk.copy(&here("../golden/models/digits.tflite"), "model.tflite");
    let (_, sample) = microrig::examples::load("digits").unwrap();
    microrig::npy::write(desk.path("x.npy"), &sample.unwrap()[0]).unwrap();
    desk.microrig("run model.tflite --input x.npy --output-dir .").exits(0);
    desk.shell("mv output_0.npy y.npy");
    desk
}

/// Runs a command, and gives what is wrong with the page's account of it. A line of `...` stands for any lines.
fn complaint(desk: &Desk, command: &str, shown: &str) -> Option<String> {
    let done = finish(desk.shell_with_microrig(&format!("exec 2>&1; {command}")).env("CHECKOUT", here("..")));
    let starts = |words: &str| shown.lines().any(|line| line.starts_with(words));
    let code = if starts("error") { 2 } else { i32::from(starts("FAIL")) };
    let mut printed = done.stdout.lines().map(outline);
    let lacking =
        shown.lines().filter(|line| line.trim() != "...").find(|line| !printed.any(|own| own == outline(line)));
    let problem = match lacking {
        _ if done.code != code => format!("exits with {}", done.code),
        Some(line) => format!("does not print `{line}`"),
        None => return None,
    };
    Some(format!("`{command}` {problem}:\n{}", done.stdout))
}

#[test]
fn every_console_block_prints_what_it_shows() {
    let (mut complaints, mut commands) = (Vec::new(), 0);
    for (path, page) in pages().iter().filter(|(_, page)| page.contains("```console")) {
        // The tutorial must work from the checkout alone.
        let desk = if path.ends_with("tutorial.md") { Desk::empty() } else { desk_of_a_reader() };
        for Fence { label, text } in fences(page) {
            if let Some((_, name)) = label.split_once(" title=") {
                desk.write(name, &text);
            }
            let text = format!("\n{}", text.replace("\\\n", ""));
            for exchange in text.split("\n$ ").skip(1).filter(|_| label == "console") {
                let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                commands += 1;
                complaints.extend(complaint(&desk, command, shown).map(|words| format!("{}: {words}", path.display())));
            }
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
    assert!(commands >= 30, "only {commands} commands were found");
}

#[test]
fn a_command_that_prints_or_ends_otherwise_than_shown_is_noticed() {
    let desk = Desk::empty();
    assert_eq!(complaint(&desk, "echo took 12 steps; echo done", "took  3 steps\n...\ndone"), None);
    assert!(complaint(&desk, "echo took 12 steps", "took 12 leaps").unwrap().contains("does not print"));
    assert!(complaint(&desk, "microrig check absent.tflite", "").unwrap().contains("exits with 2"));
}

#[test]
fn every_other_command_has_arguments_that_the_program_takes() {
    let (desk, mut commands) = (Desk::empty(), 0);
    for fence in pages().iter().flat_map(|(_, page)| fences(page)).filter(|fence| fence.label == "sh") {
        for line in fence.text.replace("\\\n", "").lines().filter_map(|line| line.strip_prefix("microrig ")) {
            // The help is printed only if all that comes before it is understood.
            let own = [" #", " -- ", " >", " |"].iter().fold(line, |line, end| line.split(end).next().unwrap());
            let done = desk.microrig(&format!("{own} --help"));
            // After a program's name, it is refused in place of being printed.
            assert!(done.code == 0 || done.stderr.contains("could be its own flag"), "{line}: {done:?}");
            commands += 1;
        }
    }
    assert!(commands > 0);
    desk.microrig("check model.tflite --no-such-flag --help").exits(2);
}

/// The names that GitHub gives to a page's headings.
fn anchors(path: &Path) -> Vec<String> {
    let name = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    std::fs::read_to_string(path).unwrap().lines().filter(|line| line.starts_with('#')).map(name).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose: String = page.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_there = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|own| own == anchor));
            if !is_there && !link.starts_with("https:") {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_and_the_index_list_every_page() {
    let readme = std::fs::read_to_string(here("../README.md")).unwrap();
    let index = std::fs::read_to_string(here("../docs/README.md")).unwrap();
    for (path, _) in pages() {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(readme.contains(&format!("(docs/{name})")), "README.md does not list {name}");
        assert!(name == "README.md" || index.contains(&format!("({name})")), "docs/README.md does not list {name}");
    }
}

/// Whether a span of code names a file or a folder that is committed, and not a pattern or what a tool leaves behind.
fn is_path_in_checkout(code: &str) -> bool {
    let tops = ["sim/", "runtime/", "compiler/", "golden/", "fuzz/", "cli/", "docs/", ".ci/"];
    let is_pattern = code.contains("NAME") || code.contains('*');
    tops.iter().any(|top| code.starts_with(top)) && !is_pattern && !["fuzz/corpus", "fuzz/artifacts"].contains(&code)
}

#[test]
fn every_path_in_the_checkout_is_there() {
    let mut missing = Vec::new();
    let mut paths = 0;
    for (path, page) in pages() {
        let prose: String = page.split("\n```").step_by(2).collect();
        let first_words = prose.split('`').skip(1).step_by(2).filter_map(|code| code.split_whitespace().next());
        for named in first_words.filter(|word| is_path_in_checkout(word)) {
            paths += 1;
            if !here("..").join(named).exists() {
                missing.push(format!("{}: {named}", path.display()));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
    assert!(paths >= 50, "only {paths} paths were found");
}
