//! What Kerneline writes, and the extensions that would misname it.

use std::path::Path;

/// The contents of an output file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A compute shader.
    Glsl,
    /// A binary module for Vulkan.
    SpirV,
    /// A module for WebGPU.
    Wgsl,
    /// A kernel.
    Kir,
    /// The description of shaders.
    Json,
    /// Text for people.
    Text,
    /// Rules for Make and Ninja.
    Depfile,
    /// The choices of the tuner.
    Schedule,
    /// A NumPy array.
    Npy,
    /// A picture.
    Png,
}

/// Each of our formats, with its name and its extensions, the usual one first.
const OURS: &[(Format, &str, &[&str])] = &[
    (Format::Glsl, "a GLSL compute shader", &["comp", "glsl", "cs"]),
    (Format::SpirV, "SPIR-V", &["spv", "spirv"]),
    (Format::Wgsl, "WGSL", &["wgsl"]),
    (Format::Kir, "a .kir kernel", &["kir"]),
    (Format::Json, "JSON", &["json"]),
    (Format::Text, "plain text", &["txt", "log"]),
    (Format::Depfile, "a depfile", &["d"]),
    (Format::Schedule, "a schedule", &["schedule"]),
    (Format::Npy, "a NumPy array", &["npy"]),
    (Format::Png, "a picture in PNG", &["png"]),
];

/// Formats that one might expect of a shader compiler, or of a tool that saves arrays.
const FOREIGN: &[(&str, &str)] = &[
    ("SPIR-V assembly", "spvasm"),
    ("a shader of another stage", "vert frag geom tesc tese mesh task rgen"),
    ("another GPU language", "hlsl fx dxil dxbc cso metal msl metallib slang cl cu ptx cubin"),
    ("a host's code", "c h cc cpp hpp cxx rs py js ts java kt swift o obj a so dll wasm"),
    (
        "a picture in another format",
        "jpg jpeg gif bmp tga tif tiff webp exr hdr ppm pgm pfm ktx ktx2 dds svg",
    ),
    ("another format of arrays", "npz csv tsv mat h5 hdf5 pt pth safetensors parquet xlsx"),
    ("another format of data", "yaml yml toml xml jsonl"),
    ("a document", "html htm pdf"),
    ("an archive", "zip gz bz2 xz zst tar"),
];

impl Format {
    fn entry(self) -> (&'static str, &'static [&'static str]) {
        let &(_, name, extensions) =
            OURS.iter().find(|entry| entry.0 == self).expect("the table has every format");
        (name, extensions)
    }

    /// The extension that its files usually have.
    pub fn extension(self) -> &'static str {
        self.entry().1[0]
    }

    /// The language of the shader that a file of this name holds.
    pub fn of_shader(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let has_it = |format: &Self| format.entry().1.contains(&&*extension);
        [Self::SpirV, Self::Wgsl].into_iter().find(has_it).unwrap_or(Self::Glsl)
    }

    /// Fails if the extension of `path` promises another format. An unknown one promises none.
    pub fn check_name(self, path: &Path) -> Result<(), String> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_text = !matches!(self, Self::SpirV | Self::Npy | Self::Png);
        let promised = match OURS.iter().find(|entry| entry.2.contains(&&*extension)) {
            Some(&(format, ..)) if format == self || (format == Self::Text && is_text) => None,
            Some(&(_, name, _)) => Some(name),
            None => FOREIGN
                .iter()
                .find(|(_, extensions)| extensions.split(' ').any(|known| known == extension))
                .map(|&(name, _)| name),
        };
        promised.map_or(Ok(()), |promised| {
            Err(format!(
                "the name `{}` promises {promised}, but the file would hold {}: end it in .{}",
                path.display(),
                self.entry().0,
                self.extension()
            ))
        })
    }
}
