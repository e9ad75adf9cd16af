//! Barriers and shared memory are shared where they can be.

use kerneline_ir::interpret::{self, AccessKind, Data, Object, Options};
use kerneline_ir::{Kernel, text};

use super::{MATMUL, compare, holds, holds_with, requests, stage, summing};
use crate::prefetch::has_barriers;
use crate::{Gpu, Settings, optimize};

#[test]
fn the_prefetches_of_one_loop_share_its_barriers() {
    assert_eq!([holds(MATMUL, "a").barriers(), holds(MATMUL, "a b a").barriers()], [2, 2]);
    let stencils = summing("s = a[x] * keys[x] + a[x + 1] * keys[x + 1];");
    assert_eq!(holds(&stencils, "a keys").barriers(), 1);
}

#[test]
fn tiles_share_storage_unless_their_lives_overlap() {
    let cells = |body: &str| holds(&summing(body), "a keys").cells();
    assert_eq!(cells("for p in 0..k { s += a[p]; } for p in 0..k { s *= keys[p]; }"), 16);
    assert_eq!(cells("s = a[x] + a[x + 1]; s *= keys[x] + keys[x + 1];"), 5);
    assert_eq!(cells("s = a[x]; for p in 0..k { s += keys[p]; } s += a[x + 1];"), 5 + 16);
}

#[test]
fn tiles_shrink_to_fit() {
    let mut settings = Settings::default();
    settings.limits.shared_bytes = 100;
    assert_eq!(holds_with(MATMUL, "a b", &settings).cells(), 2 * 4 + 4 * 4);
    let nested = summing("for c in 0..w { s += keys[c]; for p in 0..k { s += a[c + p]; } }");
    assert_eq!(holds_with(&nested, "keys a", &settings).cells(), 8 + 8);
    let constant = summing("for p in 0..60 { s += a[2 * p + y]; }");
    assert_eq!(holds_with(&constant, "a", &settings).cells(), 16);
}

#[test]
fn a_large_tile_is_filled_by_a_loop() {
    holds(&summing("for p in 0..k { s += grid[x, p] + grid[x + 1, p]; }"), "grid::43");
}

/// The most invocations of the first 32 whose first access of a kind goes to one of 32 banks.
fn worst_conflict(kernel: &Kernel, kind: AccessKind) -> usize {
    let mut options = Options::default();
    options.trace = true;
    let trace = interpret::run(kernel, Data::default().set("n", 32).fill(kernel, 1), &options)
        .unwrap()
        .trace;
    let first_words = trace
        .stretches
        .iter()
        .filter(|stretch| stretch.group == 0 && stretch.local < 32)
        .filter_map(|stretch| {
            let mut accesses = trace.accesses[stretch.accesses.clone()].iter();
            accesses.find(|access| {
                access.kind == kind
                    && matches!(trace.objects[access.object as usize], Object::Shared(..))
            })
        });
    let words: Vec<u32> = first_words.map(|access| access.word).collect();
    (0..32).map(|bank| words.iter().filter(|&&word| word % 32 == bank).count()).max().unwrap()
}

#[test]
fn a_turned_tile_is_padded_where_the_profile_has_banks() {
    let source = "kernel turn(a: f32[n, n], out: mut f32[n, n]) workgroup(32, 32) {
        forall i in 0..n, j in 0..n { out[i, j] = a[j, i]; }
    }";
    let conflicts = |gpu| {
        let mut kernel = text::read(source).unwrap();
        stage(&mut kernel, "a", &Settings { gpu, ..Settings::default() }).unwrap();
        [AccessKind::Store, AccessKind::Load].map(|kind| worst_conflict(&kernel, kind))
    };
    assert_eq!([conflicts(Gpu::Mali), conflicts(Gpu::Nvidia)], [[1, 32], [1, 1]]);
}

#[test]
fn barriers_go_with_the_last_tile_unless_the_kernel_has_its_own() {
    let keeps_barriers = |body: &str| {
        let original = text::read(&super::with_body(body)).unwrap();
        let (mut kernel, mut settings) = (original.clone(), Settings::default());
        settings.schedule.prefetches = requests("a");
        optimize(&mut kernel, &settings).unwrap();
        compare(&original, &kernel);
        has_barriers(&kernel)
    };
    let live = "if x < w && y < h { out[y, x] = a[x] + a[x + 1]; }";
    let dead = live.replace('}', "out[y, x] = 1; }");
    assert!(keeps_barriers(live));
    assert!(!keeps_barriers(&dead));
    assert!(keeps_barriers(&format!("barrier; {dead}")));
}
