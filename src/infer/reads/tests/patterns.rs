//! Jobs without steps, as a benchmark or a scan is.

use super::script::{Script, shuffled};
use crate::base::random::Key;

/// Each rank takes its blocks of 4 KiB from one file of 4,096 blocks. Returns the model's stream.
fn stream(ranks: &[Vec<u64>]) -> String {
    let mut script = Script::new(1);
    let file = script.file("/d/big.dat", 4096 * 4096);
    let threads: Vec<_> = (0..ranks.len() as u32).map(|rank| script.process(rank)).collect();
    threads.iter().for_each(|thread| script.open(*thread, file));
    for turn in 0..ranks[0].len() {
        for (blocks, thread) in ranks.iter().zip(&threads) {
            script.read(*thread, file, blocks[turn] * 4096..(blocks[turn] + 1) * 4096, 4096);
        }
    }
    let phases = script.phases();
    phases.strip_prefix("scan { read = data").unwrap().split(';').next().unwrap().into()
}

#[test]
fn the_order_of_blocks_is_found() {
    let draws = (0..3000).map(|turn| Key::new(0, "test").bits(turn) % 4096);
    let windows = (0..16).flat_map(|window| shuffled(256, window).into_iter().map(move |block| 256 * window + block));
    for (blocks, expected) in [
        (Vec::from_iter(0..4096), " | shard"),
        (shuffled(4096, 0), " | blocks(4 KiB) | shuffle | shard"),
        (shuffled(4096, 0)[..1000].into(), " | blocks(4 KiB) | shuffle | shard | take(1000)"),
        (Vec::from_iter(draws), " | blocks(4 KiB) | shard | draw(3000)"),
        (Vec::from_iter((0..4096).step_by(8)), " | blocks(4 KiB) | stride(8) | shard"),
        (Vec::from_iter((0..4096).rev()), " | blocks(4 KiB) | reverse | shard"),
        (Vec::from_iter(windows), " | blocks(4 KiB) | shuffle(window: 256) | shard"),
    ] {
        assert_eq!(stream(&[blocks]), expected);
    }
}

#[test]
fn ranks_divide_the_blocks_or_each_take_all() {
    let halves = shuffled(4096, 0).chunks(2048).map(Vec::from).collect::<Vec<_>>();
    assert_eq!(stream(&halves), " | blocks(4 KiB) | shuffle | shard");
    assert_eq!(stream(&[0, 1].map(|rank| Vec::from_iter((rank..4096).step_by(2)))), " | blocks(4 KiB) | shard");
    assert_eq!(stream(&[shuffled(4096, 0), shuffled(4096, 0)]), " | blocks(4 KiB) | shuffle");
    let own_orders = [shuffled(4096, 0), shuffled(4096, 1)];
    assert_eq!(stream(&own_orders), " | repeat(ranks) | shard(contiguous) | blocks(4 KiB) | shuffle");
}

/// Eight threads each read two whole files, and seven of them happen to take the later file first.
#[test]
fn a_few_moves_back_are_no_reversed_order() {
    let mut script = Script::new(1);
    let threads = [(); 8].map(|()| script.process(0));
    let files = [13, 2, 4, 10, 15, 7, 6, 11, 8, 14, 0, 5, 9, 3, 1, 12];
    for (file, thread) in files.into_iter().zip([0, 1, 2, 3, 4, 5, 6, 7, 0, 6, 1, 3, 7, 2, 5, 4]) {
        script.picture(threads[thread], &format!("/d/{file:02}.dat"), 100_000);
    }
    let phases = script.phases();
    assert!(phases.contains("read = data | shuffle"), "{phases}");
}
