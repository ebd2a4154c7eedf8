//! Writes and decodes NCT files with haagenti-neural, the format's reference implementation.
//!
//!     nct_reference write OUT.nct SEED SCALE    encodes pseudo-random tensors; SCALE multiplies the sizes
//!     nct_reference decode IN.nct FOLDER        writes tensor number N as FOLDER/N.f32, and prints an inventory

use haagenti_neural::{
    Codebook, CodebookConfig, DecoderConfig, EncoderConfig, LayerCodebook, LayerType, NctFile, NctMetadata,
    NeuralDecoder, NeuralEncoder,
};
use std::{env, error::Error, fs, path::Path};

type Outcome = Result<(), Box<dyn Error>>;

/// A linear congruential generator, so that a seed gives the same values everywhere.
struct Random(u64);

impl Random {
    fn values(&mut self, count: usize) -> Vec<f32> {
        let mut next = || {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
        };
        (0..count).map(|_| next()).collect()
    }
}

fn write(out: &Path, seed: u64, scale: usize) -> Outcome {
    use LayerType::*;
    let mut random = Random(seed);
    let mut codebooks = LayerCodebook::new("codebooks of a test");
    // No tensor uses the last one.
    for (layer, dim) in [(AttentionQK, 64), (AttentionVO, 8), (FFN, 20), (Normalization, 1), (Embedding, 3), (OutputHead, 2)] {
        let config = CodebookConfig { num_centroids: 7 * scale, centroid_dim: dim, ..layer.default_config() };
        let centroids = random.values(7 * scale * dim);
        codebooks.add(layer, Codebook::from_centroids(config, centroids, format!("{layer:?}"))?);
    }
    let mut tensors = Vec::new();
    for (name, layer, shape, use_residual) in [
        ("attn.q", AttentionQK, vec![6 * scale, 96], true),
        ("attn.k", AttentionQK, vec![4 * scale, 64], false),
        ("attn.v", AttentionVO, vec![5 * scale, 2, 12], true),
        ("ffn/größe", FFN, vec![9 * scale, 33], true),
        ("norm", Normalization, vec![37 * scale], true),
        ("embedding", Embedding, vec![11 * scale, 7], false),
        ("scalar", Embedding, vec![], true),
        ("empty", FFN, vec![0, 4], true),
    ] {
        let dim = codebooks.get(layer).ok_or("no codebook")?.config.centroid_dim;
        let data = random.values(shape.iter().product::<usize>().next_multiple_of(dim));
        let encoder = NeuralEncoder::new(EncoderConfig { use_residual, ..Default::default() }, codebooks.clone());
        tensors.push(encoder.encode_tensor(name, &data, &shape, layer)?);
    }
    let mut metadata = NctMetadata { created_at: 1_700_000_000, mean_quality: 0.5, ..NctMetadata::new("test") };
    metadata.extra.insert("source".into(), "random".into());
    Ok(NctFile::new(codebooks, tensors, metadata).save(out)?)
}

/// Prints a line of tab-separated fields for each tensor, the model's id and each extra key.
fn decode(path: &Path, folder: &Path) -> Outcome {
    let file = NctFile::load(path)?;
    let decoder = NeuralDecoder::new(DecoderConfig::default(), file.codebooks);
    for (number, encoded) in file.tensors.iter().enumerate() {
        let bytes: Vec<u8> = decoder.decode_tensor(encoded)?.data.iter().flat_map(|v| v.to_le_bytes()).collect();
        fs::write(folder.join(format!("{number}.f32")), bytes)?;
        println!("tensor\t{}\t{:?}", encoded.name, encoded.shape);
    }
    println!("metadata\tmodel_id\t{}", file.metadata.model_id);
    for (key, value) in &file.metadata.extra {
        println!("metadata\textra.{key}\t{value}");
    }
    Ok(())
}

fn main() -> Outcome {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", out, seed, scale] => write(Path::new(out), seed.parse()?, scale.parse()?),
        ["decode", path, folder] => decode(Path::new(path), Path::new(folder)),
        _ => Err("usage: nct_reference write OUT SEED SCALE | decode IN FOLDER".into()),
    }
}
