// Package cpulevel decides which vector instructions the kernels may use.
//
// The level is the highest that the processor supports, unless the environment
// variable MODELFS_CPU names a lower one. Code that has kernels asks [Current] at
// every call, so that tests can run it at [Each] level in one process.
package cpulevel

import (
	"iter"
	"os"

	"golang.org/x/sys/cpu"
)

// Level is a set of instructions. Each level includes those below it.
type Level uint8

// The levels, and the extensions that each adds. The generator's package simd
// refuses a kernel that uses any other.
const (
	Portable Level = iota // plain Go
	AVX2                  // AVX2, F16C, FMA, BMI1, BMI2 and POPCNT: Haswell, Zen
	AVX512                // AVX-512 F, BW, DQ, VL, VBMI and VBMI2, and GFNI: Ice Lake, Zen 4
)

// A Table holds a function's kernels. It is nil where there is none, as at the portable level.
type Table[F any] [AVX512 + 1]F

// String returns the name of the level, as MODELFS_CPU spells it.
func (l Level) String() string {
	return [...]string{Portable: "portable", AVX2: "avx2", AVX512: "avx512"}[l]
}

var current = lowered(supported(), os.Getenv("MODELFS_CPU"))

// Current returns the level in use.
func Current() Level { return current }

// Each switches to every level from Portable up to the one in use, and back when
// the loop ends. It is for tests and benchmarks: no other goroutine may be using
// a kernel, so such a test must not be parallel.
func Each() iter.Seq[Level] {
	return func(yield func(Level) bool) {
		highest := current
		defer func() { current = highest }()
		for level := range highest + 1 {
			current = level
			if !yield(level) {
				return
			}
		}
	}
}

func supported() Level {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasF16C || !x.HasFMA || !x.HasBMI1 || !x.HasBMI2 || !x.HasPOPCNT:
		return Portable
	case !x.HasAVX512F || !x.HasAVX512BW || !x.HasAVX512DQ || !x.HasAVX512VL ||
		!x.HasAVX512VBMI || !x.HasAVX512VBMI2 || !x.HasAVX512GFNI:
		return AVX2
	}
	return AVX512
}

// lowered returns the level called name if that is below highest, or else highest.
func lowered(highest Level, name string) Level {
	for level := range highest {
		if level.String() == name {
			return level
		}
	}
	return highest
}
