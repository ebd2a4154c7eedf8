package simd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// The extensions that each level adds, by avo's names.
var (
	avx2Extensions = []string{
		"CMOV", "MMX+", "SSE", "SSE2", "SSE3", "SSSE3", "SSE4.1", "SSE4.2",
		"POPCNT", "BMI", "BMI2", "AVX", "AVX2", "F16C", "FMA3",
	}
	avx512Extensions = []string{"AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL", "AVX512VBMI", "AVX512VBMI2", "GFNI"}
)

// Generate writes the files that the command line names. It fails if a kernel
// goes beyond its level, which tests on a newer processor would never show.
func Generate() {
	pass.Compile = pass.Concat(pass.Compile, pass.FunctionPass(checkLevel))
	build.Generate()
}

func checkLevel(f *ir.Function) error {
	wide := strings.HasSuffix(f.Name, string(AVX512))
	for _, instruction := range f.Instructions() {
		for _, extension := range instruction.ISA {
			if !slices.Contains(avx2Extensions, extension) && (!wide || !slices.Contains(avx512Extensions, extension)) {
				return fmt.Errorf("%s: %s needs %s", f.Name, instruction.Opcode, extension)
			}
		}
		// avo hands out the upper sixteen when it runs short, and the assembler
		// then picks the AVX-512 encoding without a word.
		for _, r := range instruction.Registers() {
			if p := reg.ToPhysical(r); !wide && p != nil && p.Kind() == reg.KindVector && p.PhysicalIndex() >= 16 {
				return fmt.Errorf("%s: more than 16 vector registers are live at %s", f.Name, instruction.Opcode)
			}
		}
	}
	return nil
}
