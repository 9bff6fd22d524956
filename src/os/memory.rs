//! Keeps the resident memory small.

/// Without this, glibc learns from the first large text to keep such blocks, one set for each thread.
pub fn give_large_blocks_back() {
    #[cfg(all(linux_kernel, target_env = "gnu"))]
    // SAFETY: it only sets a parameter, before any other thread runs.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// The loader has read a table of relocations that nothing needs again, and that is a tenth of the
/// resident memory. It lies in the program's first segment, whose other pages return when used.
pub fn give_loader_pages_back() {
    #[cfg(all(linux_kernel, target_pointer_width = "64"))]
    // SAFETY: the kernel says where it has mapped the program's headers. A segment that was never
    // writable holds only what the file holds, so dropping its pages changes no value.
    unsafe {
        let address = libc::getauxval(libc::AT_PHDR);
        let count = libc::getauxval(libc::AT_PHNUM) as usize;
        let headers = std::slice::from_raw_parts(address as *const libc::Elf64_Phdr, count);
        let first = |kind| headers.iter().find(|header| header.p_type == kind);
        if let (Some(own), Some(segment)) = (first(libc::PT_PHDR), first(libc::PT_LOAD))
            && segment.p_flags == libc::PF_R
        {
            let start = address - own.p_vaddr + segment.p_vaddr;
            libc::madvise(start as *mut _, segment.p_filesz as usize, libc::MADV_DONTNEED);
        }
    }
}
