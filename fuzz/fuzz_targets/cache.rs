//! Whatever happens to the files of the disk cache, a kernel runs, and gives the right results.

#![no_main]

use std::fs;
use std::path::PathBuf;

use kerneline::ir::interpret::{self, Data};
use kerneline::runtime::{Device, DeviceOptions, Workload};
use kerneline::{Language, Module, Options, Source};

const KERNEL: &str = "kernel scale(x: mut i32[n], by: i32) { forall i in 0..n { x[i] *= by; } }";

/// Which entry, which one's content it starts from, where, how many bytes go, and which come.
type Damage<'a> = (u8, Option<u8>, u16, u16, &'a [u8]);

struct Bench {
    device: Device,
    module: Module,
    input: Data,
    expected: Data,
    /// The files as the device wrote them.
    entries: Vec<(PathBuf, Vec<u8>)>,
    _folder: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let (folder, mut options) = (tempfile::tempdir().unwrap(), DeviceOptions::default());
        // With nothing kept in memory, every compile reads the disk.
        (options.cache_dir, options.max_programs) = (Some(folder.path().into()), 0);
        let source = Source::new("scale.kir", Language::Kir, KERNEL);
        let module = kerneline::read(&source, &Options::default()).unwrap();
        let input = Data::sample(&module.kernel, 0);
        let mut expected = input.clone();
        interpret::run(&module.kernel, &mut expected, &Default::default()).unwrap();

        let device = Device::open(&options).expect("this target needs a GL driver");
        for _ in 0..2 {
            device.compile(&module, &Options::default()).unwrap();
        }
        assert_eq!(device.counters().glsl_from_disk, 1);
        let paths = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut entries: Vec<_> =
            paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
        // Names change with the build. Lengths keep their order.
        entries.sort_by_key(|entry| entry.1.len());
        Self { device, module, input, expected, entries, _folder: folder }
    }

    fn survive(&self, damages: &[Damage]) {
        let mut entries = self.entries.clone();
        let which = |number: u8| usize::from(number) % self.entries.len();
        for &(entry, copied, at, removed, inserted) in damages {
            let content = &mut entries[which(entry)].1;
            if let Some(other) = copied {
                content.clone_from(&self.entries[which(other)].1);
            }
            let start = usize::from(at) % (content.len() + 1);
            let end = content.len().min(start + usize::from(removed));
            content.splice(start..end, inserted.iter().copied());
        }
        entries.iter().for_each(|(path, content)| fs::write(path, content).unwrap());

        let pipeline = self.device.compile(&self.module, &Options::default()).unwrap();
        let workload = Workload::new(&self.device, &self.input).unwrap();
        workload.run(&pipeline).unwrap();
        assert_eq!(workload.download().unwrap(), self.expected);
    }
}

thread_local!(static BENCH: Bench = Bench::new());

libfuzzer_sys::fuzz_target!(|damages: Vec<Damage>| {
    BENCH.with(|bench| bench.survive(&damages));
});
