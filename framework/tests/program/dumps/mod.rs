//! Clusters that start from a dump, and `plan`. The tests make their dumps, in `site`.

mod partial;
mod planning;
mod private;
mod site;
mod under_way;

use libtest_mimic::Trial;

pub fn tests() -> Vec<Trial> {
    [
        partial::tests,
        planning::tests,
        private::tests,
        under_way::tests,
    ]
    .into_iter()
    .flat_map(|tests| tests())
    .collect()
}
