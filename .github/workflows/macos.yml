# Runs the tests on a Mac, and fails unless Seatbelt passes its own test and a draft runs in a copy.
name: macOS

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable && rustup default stable
      - run: cargo test --locked --lib --test it
      - name: Try a draft
        env:
          BUFMATE_DISCOVERY: ""
        run: |
          (target/debug/bufmate doctor || true) | grep "copy at another path"
          target/debug/bufmate demo
