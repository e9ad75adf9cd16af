//! Each pass on small kernels, where it must fire and where it must not.
//!
//! The interpreter checks every case, for its results and for new addresses.

mod algebra;
mod aliases;
mod checks;
mod coarsen;
mod control;
mod dead_stores;
mod grid_stride;
mod images;
mod lane_clamps;
mod licm;
mod loads;
mod options;
mod precision;
mod predictive_commoning;
mod programs;
mod scalar_replacement;
mod shared_races;
mod support;
mod unroll;
mod updates;
mod witnesses;
mod workgroup;
