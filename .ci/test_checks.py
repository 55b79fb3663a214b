"""Proves on small crates that api.py and circles.py fail when they should, and only then."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import api
import circles

INNER = """
mod deep {
    pub struct Literal { pub size: u32 }
    #[non_exhaustive] #[derive(Clone)] pub struct Open { pub size: u32 }
    impl Open { pub fn grow(&mut self, by: u32) -> u32 { self.size + by } }
    pub enum Closed { One, Two { left: u8 } }
    #[non_exhaustive] pub enum Growing { First(u8) }
    pub trait Device { fn read(&self) -> u8; }
    pub fn load(path: &str) -> usize { path.len() }
}
pub use deep::*;
"""
OUTER = "pub use inner::{Closed, Device, Growing, Literal, Open, load};"


def listing(inner):
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        (top / "inner.rs").write_text(inner)
        (top / "microrig.rs").write_text(OUTER)
        for command in (
            "rustc --edition 2024 --crate-type lib --emit metadata -A warnings inner.rs",
            "rustdoc --edition 2024 --extern inner=libinner.rmeta microrig.rs",
        ):
            subprocess.run(command.split(), cwd=top, check=True)
        return api.listing_of(top / "doc")


class Api(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.released = listing(INNER)

    def test_each_break_of_a_re_exported_item_is_seen(self):
        breaks = [
            ("pub fn grow", "fn grow"),
            ("pub fn grow", "#[doc(hidden)] pub fn grow"),
            ("-> u32 { self.size + by }", "-> u64 { by.into() }"),
            ("#[derive(Clone)]", ""),
            ("Open { pub size: u32 }", "Open { pub size: u32, shared: std::rc::Rc<u8> }"),
            ("Literal { pub size: u32 }", "Literal { pub size: u32, pub more: u8 }"),
            ("pub struct Literal", "#[non_exhaustive] pub struct Literal"),
            ("One,", "One, Three,"),
            ("left: u8", "left: u8, right: u8"),
            ("First(u8)", "First(u16)"),
            ("fn read(&self) -> u8;", "fn read(&self) -> u8; fn write(&self);"),
            ("path: &str", "path: String"),
        ]
        for old, new in breaks:
            with self.subTest(new or old):
                self.assertTrue(self.released - listing(INNER.replace(old, new)))

    def test_additions_and_moves_pass(self):
        changed = INNER
        for old, new in [
            ("deep", "elsewhere"),
            ("path", "file"),
            ("Open { pub size: u32 }", "Open { pub size: u32, pub more: u8 }"),
            ("First(u8)", "First(u8), Second"),
            ("fn read(&self) -> u8;", "fn read(&self) -> u8; fn write(&self) {}"),
        ]:
            changed = changed.replace(old, new)
        self.assertLess(self.released, listing(changed))


def circles_among(**files):
    with tempfile.TemporaryDirectory() as folder:
        for name, code in files.items():
            path = Path(folder, *name.split("_")).with_suffix(".rs")
            path.parent.mkdir(exist_ok=True)
            path.write_text(code)
        return list(circles.circles_in(Path(folder, "lib.rs")))


class Circles(unittest.TestCase):
    def test_siblings_may_not_use_each_other_by_any_route(self):
        root = "mod a; mod b; pub use a::{A, other::Other}; pub use b::*;"
        for back in ("use crate::a::A;", "use super::{A as Named};", "fn f(_: crate::Other) {}"):
            with self.subTest(back):
                files = {"a": "pub mod other; pub struct A;", "a_other": "use crate::B; pub struct Other;"}
                self.assertEqual(len(circles_among(lib=root, b=f"pub struct B; {back}", **files)), 1)

    def test_a_parent_and_its_children_may_and_so_may_tests_and_comments(self):
        child = "use super::Parent; // crate::b::B\n#[cfg(test)]\nmod tests {\n    use crate::b::B;\n}\n"
        files = {"a": "mod child; use self::child::Child; struct Parent;", "a_child": child}
        self.assertEqual(circles_among(lib="mod a; mod b;", b="use crate::a::Parent; struct B;", **files), [])


if __name__ == "__main__":
    unittest.main()
