//! Keeps the journal of a very large run small.
//!
//! Once a run has written 64 MiB, each further object is compressed with LZ4. The dictionary is the
//! first object of the same resource and of about the same size, so little more than the difference
//! from that is stored.

use std::collections::HashMap;

use bytes::Bytes;

use super::GroupResource;

/// Until a run has written this much, nothing is packed.
const PLAIN_BYTES: usize = 64 << 20;
/// Objects of one resource whose sizes are this close are taken to be alike.
const SIZE_STEP: usize = 256;

/// The JSON of an object.
#[derive(Debug)]
pub(crate) enum Stored {
    Plain(Bytes),
    Packed { data: Box<[u8]>, sample: Bytes },
}

impl Stored {
    pub(crate) fn json(&self) -> Bytes {
        match self {
            Self::Plain(json) => json.clone(),
            Self::Packed { data, sample } => {
                lz4_flex::block::decompress_size_prepended_with_dict(data, sample)
                    .expect("it was packed so")
                    .into()
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Packer {
    written: usize,
    samples: HashMap<(GroupResource, usize), Bytes>,
}

impl Packer {
    pub(crate) fn store(&mut self, resource: &GroupResource, json: Bytes) -> Stored {
        self.written += json.len();
        if self.written < PLAIN_BYTES {
            return Stored::Plain(json);
        }
        let sample = self
            .samples
            .entry((resource.clone(), json.len() / SIZE_STEP))
            .or_insert_with(|| json.clone());
        let data = lz4_flex::block::compress_prepend_size_with_dict(&json, sample)
            .as_slice()
            .into();
        Stored::Packed {
            data,
            sample: sample.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_object_is_small_and_reads_back_whole() {
        let mut packer = Packer {
            written: PLAIN_BYTES,
            ..Packer::default()
        };
        let fields: Vec<String> = (0..300u32)
            .map(|number| number.pow(3).to_string())
            .collect();
        let object =
            |name: &str| Bytes::from(serde_json::json!({"name": name, "spec": fields}).to_string());
        let [_, stored] =
            ["a", "b"].map(|name| packer.store(&GroupResource::new("", "pods"), object(name)));
        assert_eq!(stored.json(), object("b"));
        assert!(
            matches!(stored, Stored::Packed { data, .. } if data.len() < object("b").len() / 10)
        );
    }
}
