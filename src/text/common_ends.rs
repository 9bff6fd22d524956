//! How many bytes two texts share at their ends. The count may split a character.

/// Most of a text is unchanged, and blocks of this many bytes compare far faster than single ones.
const BLOCK: usize = 128;

pub fn common_prefix(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let in_blocks = count_equal(a.chunks_exact(BLOCK), b.chunks_exact(BLOCK)) * BLOCK;
    in_blocks + count_equal(a.iter().skip(in_blocks), b.iter().skip(in_blocks))
}

pub fn common_suffix(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let in_blocks = count_equal(a.rchunks_exact(BLOCK), b.rchunks_exact(BLOCK)) * BLOCK;
    in_blocks + count_equal(a.iter().rev().skip(in_blocks), b.iter().rev().skip(in_blocks))
}

fn count_equal<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}
