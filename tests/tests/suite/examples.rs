//! The checksum example, as its users run it.

use std::fs;

use brimful_tests::built::{program, with_plugin_files};

use crate::support::{Ran, Site};

#[test]
fn checksum_matches_sha256sum_whatever_the_policy() {
    let site = Site::new("");
    let mut random = fastrand::Rng::with_seed(1);
    for folder in (0..100).map(|number| site.path(&format!("tree/{number}"))) {
        fs::create_dir_all(&folder).unwrap();
        let odd = ["a b", "new\nline", "back\\slash", "é"].map(String::from);
        for name in (0..97).map(|number| number.to_string()).chain(odd) {
            fs::write(folder.join(name), vec![random.u8(..); random.usize(..2000)]).unwrap();
        }
    }
    // This sorts after the folder `1` by name, and before its files by path.
    fs::write(site.path("tree/1.txt"), "").unwrap();
    let pipeline = "find tree -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum";
    let expected = Ran(site.command("sh").args(["-c", pipeline]).output().unwrap()).exits(0).out();
    assert_eq!(expected.lines().count(), 10_101);

    for policy in ["abort", "discard-oldest"] {
        site.configure(&with_plugin_files(&format!(
            "[pools.checksum]\nqueue_capacity = 4\npolicy = '{policy}'"
        )));
        let ran =
            Ran(site.command(program("checksum")).args(["brimful.toml", "tree"]).output().unwrap());
        assert!(ran.exits(0).out() == expected, "{policy}");
    }
}
