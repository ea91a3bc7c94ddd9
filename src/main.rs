//! The `corrigo` command.

/// A small turn is mostly allocation, and musl's allocator is slower still than glibc's. Huge pages
/// are off, since they would make the unused part of each idle stream's buffers resident.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    corrigo::cli::main()
}
