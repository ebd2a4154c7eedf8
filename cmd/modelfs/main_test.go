package main

import (
	"os"
	"testing"

	"modelfs/internal/mounttest"
)

func TestMain(m *testing.M) { os.Exit(mounttest.Main(m)) }
