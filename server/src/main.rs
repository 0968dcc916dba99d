fn main() -> std::process::ExitCode {
    testmend::main()
}
