//! The checksum of HDF5's newer structures, which is Bob Jenkins's hash lookup3.

use crate::format::source::little;

pub fn lookup3(bytes: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let mut blocks = bytes.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        for (word, bytes) in state.iter_mut().zip(block.chunks(4)) {
            *word = word.wrapping_add(little(bytes) as u32);
        }
        if blocks.peek().is_some() { mix(&mut state) } else { finish(&mut state) }
    }
    state[2]
}

fn mix(state: &mut [u32; 3]) {
    for (step, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let [changed, next, previous] = [step % 3, (step + 1) % 3, (step + 2) % 3];
        state[changed] = state[changed].wrapping_sub(state[previous]) ^ state[previous].rotate_left(bits);
        state[previous] = state[previous].wrapping_add(state[next]);
    }
}

fn finish(state: &mut [u32; 3]) {
    for (step, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let previous = state[(step + 1) % 3];
        let changed = &mut state[(step + 2) % 3];
        *changed = (*changed ^ previous).wrapping_sub(previous.rotate_left(bits));
    }
}
