//! The inner loop that generates all payload, using AVX2 where the CPU has it.
#![allow(unsafe_code)]

#[inline(always)]
fn portable(out: &mut [[u8; 8]], noise: &[u64], [added, flipped, mask]: [u64; 3]) {
    for (word, noise) in out.iter_mut().zip(noise) {
        *word = ((noise.wrapping_add(added) ^ flipped) & mask).to_le_bytes();
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn wide(out: &mut [[u8; 8]], noise: &[u64], keys: [u64; 3]) {
    portable(out, noise, keys);
}

pub fn scramble(out: &mut [[u8; 8]], noise: &[u64], keys: [u64; 3]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        return unsafe { wide(out, noise, keys) };
    }
    portable(out, noise, keys);
}
