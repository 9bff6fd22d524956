//! Seeded runs, side by side. `BUFMATE_RUNS` sets how many, and `BUFMATE_SEED` the first.

use std::sync::atomic::{AtomicU64, Ordering};

pub fn for_seeds(usual_runs: u64, threads: usize, run: impl Fn(&mut fastrand::Rng) + Sync) {
    let number = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first = number("BUFMATE_SEED").unwrap_or(0);
    let (next, end) = (AtomicU64::new(first), first + number("BUFMATE_RUNS").unwrap_or(usual_runs));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < end);
        let attempt = |seed: &u64| {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                run(&mut fastrand::Rng::with_seed(*seed))
            }))
        };
        seeds.filter(|seed| attempt(seed).is_err()).take(2).collect::<Vec<_>>()
    };
    let failed: Vec<u64> = std::thread::scope(|scope| {
        (0..threads)
            .map(|_| scope.spawn(work))
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
