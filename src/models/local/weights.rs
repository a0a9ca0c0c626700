//! The chat model's weights, quantised to eight bits once and kept as a GGUF file.

use std::fs::File;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::quantized::k_quants::{self, BlockQ8_0, GgmlType};
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor, QuantizedType, gguf_file};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{CpuStorage, DType, Device, Module, Tensor};
use half::f16;
use memmap2::{Mmap, UncheckedAdvice};

use crate::util::disk;

pub fn quantise(original: &Path, target: &Path) -> Result<()> {
    // SAFETY: the file is ours or the user's, and is not changed while it is read.
    let tensors = unsafe { MmapedSafetensors::new(original)? };
    let mut quantised = Vec::new();
    for (name, view) in tensors.tensors() {
        let kind = if view.shape().len() == 2 {
            GgmlDType::Q8_0
        } else {
            GgmlDType::F32
        };
        quantised.push((
            QTensor::quantize(&tensors.load(&name, &Device::Cpu)?, kind)?,
            name,
        ));
    }
    let named: Vec<_> = quantised
        .iter()
        .map(|(tensor, name)| (name.as_str(), tensor))
        .collect();
    disk::replace_with(target, disk::PRIVATE, |draft| {
        Ok(gguf_file::write(draft, &[], &named)?)
    })
}

pub struct Weights {
    map: Arc<Mmap>,
    content: gguf_file::Content,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: the file is ours, and is only ever replaced whole.
        let map = Arc::new(unsafe { Mmap::map(&File::open(path)?)? });
        Ok(Self {
            content: gguf_file::Content::read(&mut Cursor::new(&map[..]))?,
            map,
        })
    }

    pub fn vector(&self, name: &str) -> Result<Tensor> {
        Ok(self
            .content
            .tensor(&mut Cursor::new(&self.map[..]), name, &Device::Cpu)?
            .dequantize(&Device::Cpu)?)
    }

    pub fn matrix(&self, name: &str) -> Result<QMatMul> {
        let info = self
            .content
            .tensor_infos
            .get(name)
            .with_context(|| format!("{name} is missing"))?;
        let start = (self.content.tensor_data_offset + info.offset) as usize;
        let length = info.shape.elem_count() / BlockQ8_0::BLCK_SIZE * size_of::<BlockQ8_0>();
        let intact = info.ggml_dtype == GgmlDType::Q8_0
            && start.is_multiple_of(align_of::<BlockQ8_0>())
            && start + length <= self.map.len();
        ensure!(intact, "{name} is damaged");
        let mapped = Mapped {
            map: self.map.clone(),
            start,
            length,
        };
        let matrix =
            QMatMul::from_qtensor(QTensor::new(QStorage::Cpu(Box::new(mapped)), &info.shape)?)?;
        // On some processors the first product makes a repacked copy. The mapped pages then need not stay resident.
        matrix.forward(&Tensor::zeros(
            (1, info.shape.dims2()?.1),
            DType::F32,
            &Device::Cpu,
        )?)?;
        // SAFETY: these are unchanged pages of a file, which are read again if they are needed.
        unsafe {
            self.map
                .unchecked_advise_range(UncheckedAdvice::DontNeed, start, length)?
        };
        Ok(matrix)
    }
}

/// A matrix that stays in the mapped file. candle's own storage would hold a copy beside its repacked one.
struct Mapped {
    map: Arc<Mmap>,
    start: usize,
    length: usize,
}

impl Mapped {
    fn blocks(&self) -> &[BlockQ8_0] {
        // SAFETY: `matrix` checked the bounds and the alignment, and any bytes are a valid block.
        unsafe {
            std::slice::from_raw_parts(self.as_ptr().cast(), self.length / size_of::<BlockQ8_0>())
        }
    }
}

impl QuantizedType for Mapped {
    fn dtype(&self) -> GgmlDType {
        GgmlDType::Q8_0
    }

    fn matmul_t(
        &self,
        sizes: (usize, usize, usize),
        input: &[f32],
        output: &mut [f32],
    ) -> candle_core::Result<()> {
        k_quants::matmul(sizes, input, self.blocks(), output)
    }

    fn matmul_t_f16(
        &self,
        sizes: (usize, usize, usize),
        input: &[f16],
        output: &mut [f16],
    ) -> candle_core::Result<()> {
        k_quants::matmul_f16(sizes, input, self.blocks(), output)
    }

    fn embedding(&self, ids: &[u32], _: usize, width: usize) -> candle_core::Result<CpuStorage> {
        let row = |id: &u32| {
            self.blocks()
                .chunks(width / self.block_size())
                .nth(*id as usize)
                .unwrap_or_default()
        };
        ids.iter()
            .flat_map(row)
            .cloned()
            .collect::<Vec<_>>()
            .dequantize(ids.len() * width)
    }

    fn dequantize(&self, count: usize) -> candle_core::Result<CpuStorage> {
        self.blocks().to_vec().dequantize(count)
    }

    fn storage_size_in_bytes(&self) -> usize {
        self.length
    }

    fn as_ptr(&self) -> *const u8 {
        self.map[self.start..].as_ptr()
    }

    fn block_size(&self) -> usize {
        BlockQ8_0::BLCK_SIZE
    }

    fn size(&self) -> usize {
        self.length
    }

    fn from_float(&mut self, _: &[f32]) {
        unreachable!("candle quantises only into storage that it made itself");
    }

    fn from_float_imatrix(&mut self, values: &[f32], _: &[f32], _: usize) {
        self.from_float(values);
    }
}
