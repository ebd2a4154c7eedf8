package main

//go:generate go run -tags manuals . reference ../../docs/reference/commands.md
