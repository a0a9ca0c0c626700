//! What the property tests share.

use proptest::test_runner::{Config, RngSeed};

/// Seeded, so that every run tries the same cases, and few enough to be quick.
pub fn config() -> Config {
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
