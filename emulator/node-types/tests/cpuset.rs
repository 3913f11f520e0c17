//! Parsing and printing cpusets.

use std::collections::BTreeSet;

use kubestage_node_types::{CpuSet, CpuSetError};
use proptest::prelude::*;

fn set(text: &str) -> CpuSet {
    text.parse().unwrap()
}

#[test]
fn lists_print_as_sorted_ranges() {
    assert_eq!(set("7,0-2,1,3,31-33").to_string(), "0-3,7,31-33");
    assert_eq!(set("").to_string(), "");
    assert_eq!(set("0-1,3").to_unpacked(), "0,1,3");
}

#[test]
fn masks_have_groups_of_eight_digits() {
    assert_eq!(set("").to_mask(), "00000000");
    assert_eq!(set("0-1,32").to_mask(), "00000001,00000003");
    assert_eq!(CpuSet::from_mask("0xf0"), Ok(set("4-7")));
}

#[test]
fn bad_lists_are_refused_by_element() {
    for text in ["garbage", "1, 2", "1,", "-1", "1-", "1-2-3", "+1"] {
        assert!(
            matches!(text.parse::<CpuSet>(), Err(CpuSetError::Malformed(_))),
            "{text}"
        );
    }
    assert_eq!(
        "0,3-1".parse::<CpuSet>(),
        Err(CpuSetError::Reversed("3-1".into()))
    );
    assert_eq!(
        "0-99999999999".parse::<CpuSet>(),
        Err(CpuSetError::TooLarge("99999999999".into()))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_cpuset_acts_like_a_set(a in prop::collection::btree_set(0..100u32, 0..80), b in prop::collection::btree_set(0..70u32, 0..40)) {
        let cpus = |set: &BTreeSet<u32>| set.iter().copied().collect::<CpuSet>();
        prop_assert_eq!(cpus(&a).union(&cpus(&b)), cpus(&(&a | &b)));
        prop_assert_eq!(cpus(&a).intersection(&cpus(&b)), cpus(&(&a & &b)));
        prop_assert_eq!(cpus(&a).difference(&cpus(&b)), cpus(&(&a - &b)));
        prop_assert_eq!(cpus(&a).len(), a.len());
        prop_assert_eq!(set(&cpus(&a).to_string()), cpus(&a));
        prop_assert_eq!(CpuSet::from_mask(&cpus(&a).to_mask()), Ok(cpus(&a)));
    }
}
