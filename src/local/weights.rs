//! The chat model's weights, quantised to eight bits once and kept as a GGUF file.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use anyhow::Result;
use candle_core::quantized::{GgmlDType, QMatMul, QTensor, gguf_file};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{Device, Tensor};

pub fn quantise(original: &Path, target: &Path) -> Result<()> {
    // SAFETY: the file is ours or the user's, and is not changed while it is read.
    let tensors = unsafe { MmapedSafetensors::new(original)? };
    let mut quantised = Vec::new();
    for (name, view) in tensors.tensors() {
        let kind = if view.shape().len() == 2 { GgmlDType::Q8_0 } else { GgmlDType::F32 };
        quantised.push((QTensor::quantize(&tensors.load(&name, &Device::Cpu)?, kind)?, name));
    }
    let draft = target.with_extension("partial");
    let mut file =
        BufWriter::new(crate::disk::open_private(&draft, std::fs::OpenOptions::new().write(true).truncate(true))?);
    gguf_file::write(
        &mut file,
        &[],
        &quantised.iter().map(|(tensor, name)| (name.as_str(), tensor)).collect::<Vec<_>>(),
    )?;
    file.into_inner()?.sync_data()?;
    Ok(std::fs::rename(draft, target)?)
}

pub struct Weights {
    file: BufReader<File>,
    content: gguf_file::Content,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        Ok(Self { content: gguf_file::Content::read(&mut file)?, file })
    }

    pub fn vector(&mut self, name: &str) -> Result<Tensor> {
        Ok(self.content.tensor(&mut self.file, name, &Device::Cpu)?.dequantize(&Device::Cpu)?)
    }

    pub fn matrix(&mut self, name: &str) -> Result<QMatMul> {
        Ok(QMatMul::from_qtensor(self.content.tensor(&mut self.file, name, &Device::Cpu)?)?)
    }
}
