use clap::Parser;

/// A debug build copies each nested future on the stack. Only the pages in use cost memory.
const STACK_BYTES: usize = 8 << 20;

fn main() -> std::io::Result<()> {
    bufmate::os::memory::give_large_blocks_back();
    bufmate::os::memory::give_loader_pages_back();
    // No other thread creates files yet, so reading the umask disturbs none.
    bufmate::os::disk::umask();
    let arguments = bufmate::cli::Arguments::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(arguments.worker_threads())
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    // Exit at once, because dropping the runtime would wait for the thread that reads stdin.
    std::process::exit(runtime.block_on(bufmate::cli::main(arguments)).into())
}
