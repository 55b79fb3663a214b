//! Finds the MLPerf Tiny models in a folder that the user gives.

use std::path::{Path, PathBuf};

pub const SOURCE: &str = "they are in benchmark/training of https://github.com/mlcommons/tiny";

pub fn find(folder: &Path, name: &str) -> Result<PathBuf, String> {
    search(folder, name).ok_or_else(|| format!("{} has no {name}.tflite; {SOURCE}", folder.display()))
}

/// `NAME.tflite` or `NAME/model.tflite`, at any depth.
fn search(folder: &Path, name: &str) -> Option<PathBuf> {
    let here = [format!("{name}.tflite"), format!("{name}/model.tflite")].map(|path| folder.join(path));
    here.into_iter().find(|path| path.is_file()).or_else(|| {
        let entries = folder.read_dir().ok()?.flatten();
        let mut below: Vec<_> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path())
            .collect();
        below.sort();
        below.iter().find_map(|folder| search(folder, name))
    })
}
