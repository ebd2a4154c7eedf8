"""Each module is a section of the benchmark, with a function run(report: Report)."""
