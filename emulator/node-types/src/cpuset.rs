//! Sets of CPU numbers, in the kernel's list and mask notations.
//!
//! A [`CpuSet`] is a bitmap. It reads and prints lists such as `0-3,8`, and masks such as
//! `ff,00000001`. See cpuset(7).
//!
//! Upstream: `k8s.io/utils/cpuset/cpuset.go`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const WORD: u32 = u32::BITS;

/// A set of CPU numbers, written like `0-3,8,10-11`.
///
/// ```
/// use kubestage_node_types::CpuSet;
///
/// let isolated: CpuSet = "2,1,3".parse()?;
/// assert_eq!(isolated.to_string(), "1-3");
/// assert_eq!(CpuSet::first(4).difference(&isolated).to_mask(), "00000001");
/// # Ok::<(), kubestage_node_types::CpuSetError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CpuSet {
    /// Lowest CPUs first, and never a zero at the end, so that equal sets have equal words.
    words: Vec<u32>,
}

/// Why a text is not a cpuset.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CpuSetError {
    /// An element is neither a number nor a range.
    #[error("{0:?} is neither a CPU number nor a range like 2-5")]
    Malformed(String),
    /// A range runs downwards.
    #[error("the range {0:?} ends before it starts")]
    Reversed(String),
    /// A number is above [`CpuSet::MAX_CPU`].
    #[error("CPU {0} is above the highest supported number, {max}", max = CpuSet::MAX_CPU)]
    TooLarge(String),
    /// A mask is not hexadecimal.
    #[error("{0:?} is not a hexadecimal CPU mask")]
    Mask(String),
}

impl CpuSet {
    /// The highest CPU number that parses: eight times what Linux can be built for.
    pub const MAX_CPU: u32 = 65_535;

    /// The empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// CPUs `0` to `count - 1`.
    pub fn first(count: u32) -> Self {
        (0..count).collect()
    }

    /// Reads a mask such as `ff,00000001` or `0x0f`.
    pub fn from_mask(mask: &str) -> Result<Self, CpuSetError> {
        let digits = mask
            .strip_prefix("0x")
            .unwrap_or(mask)
            .chars()
            .rev()
            .filter(|digit| *digit != ',');
        let mut set = Self::new();
        for (position, digit) in (0u32..).zip(digits) {
            let bits = digit
                .to_digit(16)
                .ok_or_else(|| CpuSetError::Mask(mask.into()))?;
            for cpu in (0..4)
                .filter(|bit| bits & (1 << bit) != 0)
                .map(|bit| position * 4 + bit)
            {
                if cpu > Self::MAX_CPU {
                    return Err(CpuSetError::TooLarge(cpu.to_string()));
                }
                set.insert(cpu);
            }
        }
        Ok(set)
    }

    /// The mask as the kernel prints it: groups of eight hexadecimal digits, highest first, joined
    /// by commas.
    pub fn to_mask(&self) -> String {
        let groups: Vec<_> = (0..self.words.len().max(1))
            .rev()
            .map(|i| format!("{:08x}", self.word(i)))
            .collect();
        groups.join(",")
    }

    /// Every CPU spelled out, like `0,1,2,3`.
    pub fn to_unpacked(&self) -> String {
        self.iter()
            .map(|cpu| cpu.to_string())
            .collect::<Vec<_>>()
            .join(",")
    }

    /// Adds a CPU, and says whether it was new.
    pub fn insert(&mut self, cpu: u32) -> bool {
        let new = !self.contains(cpu);
        let index = (cpu / WORD) as usize;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        self.words[index] |= 1 << (cpu % WORD);
        new
    }

    /// Takes a CPU out, and says whether it was there.
    pub fn remove(&mut self, cpu: u32) -> bool {
        let present = self.contains(cpu);
        if present {
            self.words[(cpu / WORD) as usize] &= !(1 << (cpu % WORD));
            self.trim();
        }
        present
    }

    /// Whether the CPU is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        self.word((cpu / WORD) as usize) & (1 << (cpu % WORD)) != 0
    }

    /// The number of CPUs.
    pub fn len(&self) -> usize {
        self.words
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        (0..self.words.len() as u32 * WORD).filter(|cpu| self.contains(*cpu))
    }

    /// The CPUs in either set.
    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a | b)
    }

    /// The CPUs in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & b)
    }

    /// The CPUs in this set and not in the other.
    pub fn difference(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }

    /// Whether the other set has all of these CPUs.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.difference(other).is_empty()
    }

    /// Whether the sets share no CPU.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.intersection(other).is_empty()
    }

    fn word(&self, index: usize) -> u32 {
        self.words.get(index).copied().unwrap_or(0)
    }

    fn combine(&self, other: &Self, operation: fn(u32, u32) -> u32) -> Self {
        let length = self.words.len().max(other.words.len());
        let mut set = Self {
            words: (0..length)
                .map(|i| operation(self.word(i), other.word(i)))
                .collect(),
        };
        set.trim();
        set
    }

    fn trim(&mut self) {
        while self.words.last() == Some(&0) {
            self.words.pop();
        }
    }

    /// Works a word at a time, so that a text full of wide ranges stays cheap.
    fn insert_range(&mut self, start: u32, end: u32) {
        self.insert(end);
        for index in start / WORD..=end / WORD {
            let low = start.saturating_sub(index * WORD);
            let high = (end - index * WORD).min(WORD - 1);
            self.words[index as usize] |= (u32::MAX << low) & (u32::MAX >> (WORD - 1 - high));
        }
    }
}

impl FromStr for CpuSet {
    type Err = CpuSetError;

    /// As strict as the kubelet: no spaces and no empty elements. The empty text is the empty set.
    fn from_str(text: &str) -> Result<Self, CpuSetError> {
        let mut set = Self::new();
        if text.is_empty() {
            return Ok(set);
        }
        for element in text.split(',') {
            let number = |digits: &str| {
                if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                    return Err(CpuSetError::Malformed(element.into()));
                }
                digits
                    .parse()
                    .ok()
                    .filter(|cpu| *cpu <= Self::MAX_CPU)
                    .ok_or(CpuSetError::TooLarge(digits.into()))
            };
            let (start, end) = element.split_once('-').unwrap_or((element, element));
            let start = number(start)?;
            let end = number(end)?;
            if start > end {
                return Err(CpuSetError::Reversed(element.into()));
            }
            set.insert_range(start, end);
        }
        Ok(set)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cpus = self.iter().peekable();
        let mut separator = "";
        while let Some(start) = cpus.next() {
            let mut end = start;
            while let Some(next) = cpus.next_if_eq(&(end + 1)) {
                end = next;
            }
            write!(f, "{separator}{start}")?;
            if end > start {
                write!(f, "-{end}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CpuSet({self})")
    }
}

impl Extend<u32> for CpuSet {
    fn extend<I: IntoIterator<Item = u32>>(&mut self, cpus: I) {
        for cpu in cpus {
            self.insert(cpu);
        }
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut set = Self::new();
        set.extend(cpus);
        set
    }
}

impl Serialize for CpuSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CpuSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for CpuSet {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "CpuSet".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "pattern": r"^(\d+(-\d+)?(,\d+(-\d+)?)*)?$"})
    }
}
